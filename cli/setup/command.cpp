// deft setup: folders for the tables and the usage record that last across reboots and logouts, for all users
// or for one group.
#include <fcntl.h>
#include <grp.h>
#include <linux/magic.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include <algorithm>
#include <filesystem>
#include <optional>

#include "cli/commands.hpp"
#include "cli/common/failure.hpp"
#include "cli/common/survey.hpp"
#include "config/options.hpp"
#include "config/table_dirs.hpp"
#include "config/values.hpp"
#include "shm/reservations/ledger.hpp"
#include "shm/table/table_file.hpp"
#include "support/file.hpp"

namespace deft::cli {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view rule_path = "/etc/tmpfiles.d/deft.conf";
constexpr std::string_view rule_heading = "# Written by `deft setup`; `deft setup --undo` removes it.\n";
constexpr std::size_t largest_rule = 1U << 20U;

struct Group {
    std::string name;
    gid_t id = 0;
};

Group find_group(const std::string& text) {
    if (const group* entry = ::getgrnam(text.c_str())) {
        return {text, entry->gr_gid};
    }
    // A group that only containers know has no name here.
    if (const auto number = parse_count(text); number && *number != static_cast<gid_t>(-1)) {
        return {text, *number};
    }
    throw Failure(ExitCode::usage,
                  fmt::format("there is no group \"{}\"; make it with groupadd, or give its number", text));
}

/// Sticky, so that nobody but root removes another user's table.
mode_t folder_mode(const std::optional<Group>& group) {
    return group ? S_ISVTX | S_ISGID | S_IRWXU | S_IRWXG : S_ISVTX | ACCESSPERMS;
}

[[noreturn]] void fail(std::string_view action, const fs::path& path, std::string_view cause) {
    throw Failure(ExitCode::failure, fmt::format("cannot {} {}: {}{}", action, path.native(), cause,
                                                 ::geteuid() != 0 ? "; run deft setup as root" : ""));
}

void warn(std::string_view message) {
    complain(fmt::format("warning: {}", message));
}

/// Users may have put anything into the folder, so this follows no link, symbolic or hard. False if the path
/// is not of the `kind` expected.
bool take_over(const fs::path& path, mode_t kind, mode_t mode, gid_t group) {
    const int fd = ::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY);
    if (fd < 0 && errno == ELOOP) {
        return false;
    }
    struct stat info {};
    const bool opened = fd >= 0 && ::fstat(fd, &info) == 0;
    const bool expected = (info.st_mode & S_IFMT) == kind && (kind == S_IFDIR || info.st_nlink == 1);
    const bool done =
        opened && (!expected || (::fchown(fd, ::geteuid(), group) == 0 && ::fchmod(fd, mode) == 0));
    const SystemFault fault;
    if (fd >= 0) {
        ::close(fd);
    }
    if (!done) {
        fail("set the permissions of", path, fault.what());
    }
    return expected;
}

gid_t id_of(const std::optional<Group>& group) {
    return group ? group->id : ::getegid();
}

void make_folder(const fs::path& folder) {
    std::error_code reported_below;
    fs::create_directories(folder.parent_path(), reported_below);
    if (::mkdir(folder.c_str(), S_IRWXU) != 0 && errno != EEXIST) {
        fail("create", folder, SystemFault().what());
    }
}

void set_folder_access(const fs::path& folder, const std::optional<Group>& group) {
    if (!take_over(folder, S_IFDIR, folder_mode(group), id_of(group))) {
        throw Failure(ExitCode::failure, fmt::format("{} is not a folder; remove it", folder.native()));
    }
}

class Setup {
public:
    explicit Setup(fs::path root) : root_(std::move(root)) {}

    void apply(const std::optional<Group>& group) const {
        const bool had_rule = has_own_rule();
        write_rule(group);
        try {
            make_folder(folder_);
            set_access(group);
            make_folder(record_);
            set_folder_access(record_, group);
        } catch (const std::exception&) {
            if (!had_rule) {
                ::unlink(rule_.c_str());
            }
            throw;
        }
        fmt::print("{} is open to {}, and {} makes it again at each boot.\n", printable(folder_.native()),
                   group ? "root and the group " + printable(group->name) : "all users",
                   printable(rule_.native()));
        fmt::print("{} is open to them too, and keeps the usage record.\n", printable(record_.native()));
        tell_of_earlier_record();
        warn_of_processes_left_behind();
        if (root_ == "/") {
            warn_of_this_system();
        }
    }

    /// The folders stay, since running processes and containers' mounts depend on them.
    void undo() const {
        if (!has_own_rule()) {
            fmt::print("There is nothing to undo: {} does not exist.\n", printable(rule_.native()));
            return;
        }
        const bool has_folder = fs::exists(fs::symlink_status(folder_));
        if (has_folder) {
            set_access(std::nullopt);
        }
        const bool has_record = fs::exists(fs::symlink_status(record_));
        if (has_record) {
            set_folder_access(record_, std::nullopt);
        }
        if (::unlink(rule_.c_str()) != 0) {
            fail("remove", rule_, SystemFault().what());
        }
        fmt::print("Removed {}.\n", printable(rule_.native()));
        if (has_folder) {
            fmt::print("{} is open to all users until the next boot.\n", printable(folder_.native()));
        }
        if (has_record) {
            fmt::print("{} keeps the usage record, and is open to all users until you remove it.\n",
                       printable(record_.native()));
        }
    }

private:
    [[nodiscard]] fs::path under_root(const fs::path& path) const { return root_ / path.relative_path(); }

    [[nodiscard]] bool has_own_rule() const {
        std::optional<std::string> text;
        try {
            text = read_file(rule_, largest_rule);
        } catch (const std::runtime_error& error) {
            fail("read", rule_, error.what());
        }
        if (text && !text->starts_with(rule_heading)) {
            throw Failure(
                ExitCode::failure,
                fmt::format("{} was not written by deft setup; move it away first", rule_.native()));
        }
        return text.has_value();
    }

    void write_rule(const std::optional<Group>& group) const {
        // By number, since a directory service is not up yet when the rule runs.
        std::string text(rule_heading);
        for (const char* folder : {system_table_dir, system_usage_dir}) {
            text += fmt::format("d {} {:o} 0 {} -\n", folder, folder_mode(group), group ? group->id : 0);
        }
        std::error_code reported_below;
        fs::create_directories(rule_.parent_path(), reported_below);
        try {
            replace_file(rule_, text, largest_rule);
            fs::permissions(rule_, fs::perms{0644});
        } catch (const std::runtime_error& error) {
            fail("write", rule_, error.what());
        }
    }

    void set_access(const std::optional<Group>& group) const {
        set_folder_access(folder_, group);
        // Containers that mount only the tables' folder keep their record there.
        if (const fs::path record = folder_ / usage_folder_name;
            fs::is_directory(fs::symlink_status(record))) {
            set_folder_access(record, group);
        }
        for (const fs::path& file : fs::directory_iterator(folder_)) {
            if ((file.extension() == shm::table_suffix || file.filename() == shm::ledger_name) &&
                !take_over(file, S_IFREG, folder_mode(group) & DEFFILEMODE, id_of(group))) {
                warn(fmt::format("{} is a link or no plain file, and is left as it is; remove it",
                                 file.native()));
            }
        }
    }

    void warn_of_processes_left_behind() const {
        const fs::path earlier = under_root(fallback_table_dir);
        if (::access(earlier.c_str(), R_OK | X_OK) == 0 && fs::is_directory(earlier) &&
            std::ranges::any_of(read_tables(earlier).gpus,
                                [](const Gpu& gpu) { return !gpu.processes.empty(); })) {
            warn(
                fmt::format("the processes in {0} do not see those that start from now on; restart them "
                            "(`deft status --dir {0}` lists them), and mount {1} in containers",
                            earlier.native(), system_table_dir));
        }
    }

    /// It is not moved, since running processes still add to it.
    void tell_of_earlier_record() const {
        const fs::path earlier = under_root(fallback_table_dir) / usage_folder_name;
        if (std::error_code unknown; fs::is_directory(earlier, unknown)) {
            fmt::print(
                "The record so far stays in {0} until the next boot; `deft usage --usage-dir {0}` shows "
                "it.\n",
                printable(earlier.native()));
        }
    }

    void warn_of_this_system() const {
        if (const std::string dir = load_options(environ).options.dir; fs::path(dir) / "" != folder_ / "") {
            warn(fmt::format("DEFT_DIR is {}, so processes do not use this folder; unset it", dir));
        }
        if (struct statfs system{}; ::statfs(folder_.c_str(), &system) == 0 && system.f_type != TMPFS_MAGIC) {
            warn(fmt::format("{} is not on tmpfs, which gates need; mount one there", folder_.native()));
        }
        if (::access("/run/systemd/system", F_OK) != 0) {
            warn("systemd is not running, so nothing may read that rule; run this command at each boot");
        }
    }

    fs::path root_;
    fs::path folder_ = under_root(system_table_dir);
    fs::path record_ = under_root(system_usage_dir);
    fs::path rule_ = under_root(rule_path);
};

}  // namespace

void add_setup_command(CLI::App& app) {
    CLI::App* subcommand =
        app.add_subcommand("setup", "Make lasting folders for the tables and the usage record");
    CLI::Option* group = subcommand->add_option("--group")->type_name("GROUP");
    group->description("Only root and this group, a name or a number, may join. Default: all users");
    CLI::Option* undo = subcommand->add_flag("--undo")->excludes(group);
    undo->description("Lift the restriction, and stop making the folders at boot");
    CLI::Option* root = subcommand->add_option("--root")->type_name("DIR");
    root->description("Change the system image in this folder, and not the running system");
    subcommand->callback([group, undo, root] {
        const fs::path top = root->count() > 0 ? root->as<std::string>() : "/";
        if (std::error_code unknown; !fs::is_directory(top, unknown)) {
            throw Failure(ExitCode::usage,
                          fmt::format("--root takes a folder, and \"{}\" is none", top.native()));
        }
        const Setup setup(fs::canonical(top));
        if (undo->count() > 0) {
            setup.undo();
        } else {
            setup.apply(group->count() > 0 ? std::optional(find_group(group->as<std::string>()))
                                           : std::nullopt);
        }
    });
}

}  // namespace deft::cli
