#include "shm/file/container.hpp"

#include "tests/unit/catch.hpp"

namespace deft::shm {
namespace {

constexpr std::string_view image =
    "610 520 0:54 / / rw,relatime master:228 - overlay overlay rw,lowerdir=/l,upperdir=/u,workdir=/w\n"
    "612 610 0:58 / /dev rw,nosuid - tmpfs tmpfs rw,size=65536k,mode=755\n";
constexpr std::string_view docker_shm =
    "617 612 0:60 / /dev/shm rw,nosuid,nodev - tmpfs shm rw,size=65536k\n";
constexpr std::string_view host_shm = "617 612 0:25 / /dev/shm rw,nosuid,nodev - tmpfs tmpfs rw,inode64\n";

constexpr ContainerFacts own_ipc{.own_ipc_namespace = true};

bool private_with(std::initializer_list<std::string_view> mounts, std::string_view path,
                  const ContainerFacts& facts) {
    std::string mountinfo(image);
    for (const std::string_view line : mounts) {
        mountinfo += line;
    }
    const auto mount = find_mount(mountinfo, path);
    REQUIRE(mount);
    return is_private(mount.value_or(Mount{}), facts);
}

TEST_CASE("Docker's own /dev/shm and a container's image are private") {
    CHECK(private_with({docker_shm}, "/dev/shm/deft", own_ipc));
    CHECK(private_with({docker_shm}, "/run/deft", {}));
}

TEST_CASE("With --ipc=host, or the host's /dev/shm bound in, the table is shared") {
    CHECK_FALSE(private_with({host_shm}, "/dev/shm/deft", {}));
    CHECK_FALSE(private_with({docker_shm}, "/dev/shm/deft", {}));
    CHECK_FALSE(private_with({docker_shm, host_shm}, "/dev/shm/deft", own_ipc));
}

TEST_CASE("A folder that is bound in is shared, but its neighbours are not") {
    constexpr std::string_view bound = "620 617 0:25 /deft /dev/shm/deft rw - tmpfs tmpfs rw\n";
    CHECK_FALSE(private_with({docker_shm, bound}, "/dev/shm/deft", {true, true}));
    CHECK_FALSE(private_with({bound, docker_shm}, "/dev/shm/deft/gpus", own_ipc));
    CHECK(private_with({docker_shm, bound}, "/dev/shm/deft2", own_ipc));
}

TEST_CASE("Another tmpfs is private only if it was made for the container") {
    constexpr std::string_view run = "621 610 0:61 / /run/deft rw shared:5 master:1 - tmpfs tmpfs rw\n";
    CHECK(private_with({run}, "/run/deft", {.mount_made_for_it = true}));
    CHECK_FALSE(private_with({run}, "/run/deft", own_ipc));
}

TEST_CASE("Escapes in mountinfo are read, and broken lines are skipped") {
    constexpr std::string_view mountinfo =
        "\n- - -\n1 2 3 / /a\n1 2 0:1 / / rw - ext4\n"
        R"(5 1 0:9 /x\134y /a\040b\011 rw - tmpfs none rw)";
    const Mount mount = find_mount(mountinfo, "/a b\t/deft").value_or(Mount{});
    CHECK(mount.root == R"(/x\y)");
    CHECK(mount.point == "/a b\t");
    CHECK((mount.type == "tmpfs" && mount.source == "none"));
    CHECK_FALSE(find_mount(mountinfo, "/a").has_value());
}

}  // namespace
}  // namespace deft::shm
