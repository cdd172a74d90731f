#include "tests/sim/machine.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <map>
#include <random>
#include <set>
#include <sstream>
#include <tuple>

namespace deft::sim {
namespace {

std::string setting(const char* name) {
    const char* const value = std::getenv(name);
    return value != nullptr ? value : "";
}

std::vector<std::string> split(const std::string& text) {
    std::vector<std::string> fields;
    std::istringstream stream(text);
    for (std::string field; std::getline(stream, field, ',');) {
        fields.push_back(field);
    }
    return fields;
}

std::vector<Board> read_boards() {
    const std::string count = setting("SIMCUDA_DEVICES");
    std::vector<Board> all(static_cast<std::size_t>(count.empty() ? 1 : std::max(std::stoi(count), 0)));
    const std::vector<std::string> layouts = split(setting("SIMCUDA_MIG"));
    for (std::size_t gpu = 0; gpu < layouts.size(); ++gpu) {
        all.at(gpu).mig = !layouts[gpu].empty();
        for (std::size_t place = 0; place < layouts[gpu].size(); ++place) {
            if (layouts[gpu][place] == 'x') {
                all[gpu].instances.push_back(static_cast<int>(place));
            }
        }
    }
    for (const std::string& gpu : split(setting("SIMCUDA_DENIED"))) {
        all.at(std::stoul(gpu)).denied = true;
    }
    return all;
}

/// Those of each GPU that may be opened.
std::vector<std::vector<Part>> parts_by_ordinal() {
    std::vector<std::vector<Part>> result;
    for (std::size_t gpu = 0; gpu < boards().size(); ++gpu) {
        if (const Board& board = boards()[gpu]; !board.denied) {
            result.emplace_back();
            for (const int instance : board.mig ? board.instances : std::vector{-1}) {
                result.back().push_back({static_cast<int>(gpu), instance});
            }
        }
    }
    return result;
}

std::vector<Part> parts_named(const std::string& entry) {
    const auto gpus = parts_by_ordinal();
    char* end = nullptr;
    if (const unsigned long index = std::strtoul(entry.c_str(), &end, 10); end != entry.c_str()) {
        return index < gpus.size() ? gpus[index] : std::vector<Part>{};
    }
    std::vector<Part> found;
    std::set<std::string> names;
    for (const auto& parts : gpus) {
        for (const Part& part : parts) {
            for (const std::string& name : {part.uuid(), Part{part.gpu}.uuid()}) {
                if (entry.size() > 4 && name.starts_with(entry)) {
                    found.push_back(part);
                    names.insert(name);
                    break;
                }
            }
        }
    }
    return names.size() == 1 ? found : std::vector<Part>{};
}

struct flock whole_file(short type) {
    struct flock lock {};
    lock.l_type = type;
    return lock;
}

std::string users_folder(const Part& part) {
    return setting("SIMCUDA_DIR") + "/users" + std::to_string(part.number());
}

constexpr std::uint64_t mebibyte = 1U << 20U;

std::string own_file(const Part& part) {
    return users_folder(part) + "/" + std::to_string(getpid());
}

struct Use {
    std::uint64_t bytes = 0;
    void* mapping = nullptr;  ///< It holds the file's lock.
};

/// This process's, by the part's number. Guarded by the driver's lock.
std::map<int, Use>& uses() {
    static auto* const all = new std::map<int, Use>;
    return *all;
}

void* lock_own_file(const Part& part) {
    for (const std::string& folder : {setting("SIMCUDA_DIR"), users_folder(part)}) {
        if (mkdir(folder.c_str(), ACCESSPERMS) == 0) {
            chmod(folder.c_str(), ACCESSPERMS);
        }
    }
    const int file = open(own_file(part).c_str(), O_RDWR | O_CREAT | O_TRUNC | O_CLOEXEC, DEFFILEMODE);
    if (file < 0) {
        return nullptr;
    }
    fchmod(file, DEFFILEMODE);
    struct flock lock = whole_file(F_RDLCK);
    fcntl(file, F_OFD_SETLK, &lock);
    // The mapping keeps the lock for exactly as long as this program runs.
    void* const mapping = mmap(nullptr, 1, PROT_NONE, MAP_SHARED, file, 0);
    madvise(mapping, 1, MADV_DONTFORK);
    close(file);
    return mapping;
}

/// The file's length is the number of MiB.
void publish(const Part& part, Use& use, std::uint64_t bytes) {
    use.bytes = bytes;
    if (use.mapping == nullptr && !setting("SIMCUDA_DIR").empty()) {
        use.mapping = lock_own_file(part);
    }
    if (use.mapping != nullptr) {
        std::ignore = truncate(own_file(part).c_str(), static_cast<off_t>(bytes / mebibyte));
    }
}

Memory memory_without(const Part& part, unsigned pid) {
    const std::string mib = setting("SIMCUDA_MEMORY_MIB");
    const bool whole = part.instance < 0;
    Memory memory{(whole ? 40U : 10U) * mebibyte * 1024, whole ? 600 * mebibyte : 0, 13 * mebibyte};
    if (!mib.empty()) {
        memory = {std::stoul(mib) * mebibyte, 0, 0};
    }
    for (const User& user : users_of(part)) {
        memory.used = std::min(memory.used + (user.pid != pid ? user.memory : 0), memory.usable());
    }
    return memory;
}

bool fits(const Part& part, std::uint64_t own) {
    return own / mebibyte * mebibyte <= memory_without_self(part).free();
}

}  // namespace

std::array<std::uint8_t, 16> Part::uuid_bytes() const {
    std::array<std::uint8_t, 16> bytes{};
    bytes.fill(0x51);
    bytes[0] = static_cast<std::uint8_t>(0x51 + gpu);
    bytes[1] = static_cast<std::uint8_t>(0xa0 + instance + 1);
    return bytes;
}

std::string Part::uuid() const {
    std::string text = instance < 0 ? "GPU" : "MIG";
    const auto bytes = uuid_bytes();
    for (std::size_t i = 0; i < bytes.size(); ++i) {
        constexpr const char* digits = "0123456789abcdef";
        text += i == 0 || i == 4 || i == 6 || i == 8 || i == 10 ? "-" : "";
        text += {digits[bytes[i] / 16], digits[bytes[i] % 16]};
    }
    return text;
}

const std::vector<Board>& boards() {
    static const auto* const all = new std::vector<Board>(read_boards());
    return *all;
}

std::vector<Part> visible_parts() {
    std::vector<Part> visible;
    const char* const list = std::getenv("CUDA_VISIBLE_DEVICES");
    if (list == nullptr) {
        for (const auto& parts : parts_by_ordinal()) {
            visible.insert(visible.end(), parts.begin(), parts.end());
        }
        return visible;
    }
    std::set<int> seen;
    for (const std::string& entry : split(list)) {
        const std::vector<Part> parts = parts_named(entry);
        if (parts.empty()) {
            break;
        }
        if (!seen.insert(parts.front().number()).second) {
            return {};
        }
        visible.insert(visible.end(), parts.begin(), parts.end());
    }
    return visible;
}

bool use_memory(const Part& part, std::uint64_t bytes) {
    Use& use = uses()[part.number()];
    const std::uint64_t before = use.bytes;
    if (bytes / mebibyte == before / mebibyte && use.mapping != nullptr) {
        use.bytes = bytes;
        return true;
    }
    if (bytes < before) {
        publish(part, use, bytes);
        return true;
    }
    // A lock could be kept by a stopped process. So each shows what it wants and looks again, and those
    // that collide step back for a random while.
    while (fits(part, bytes)) {
        publish(part, use, bytes);
        if (fits(part, bytes)) {
            return true;
        }
        publish(part, use, before);
        usleep(std::random_device{}() % 2000);
    }
    return false;
}

void forget_user(const Part& part) {
    if (const auto use = uses().extract(part.number()); !use.empty() && use.mapped().mapping != nullptr) {
        munmap(use.mapped().mapping, 1);
    }
}

bool has_quirk(const char* name) {
    const char* const quirks = std::getenv("SIMNVML_QUIRKS");
    return quirks != nullptr && std::strstr(quirks, name) != nullptr;
}

std::vector<User> listed_users_of(const Part& part) {
    std::vector<User> users = has_quirk("hidden_pids") ? std::vector<User>{} : users_of(part);
    if (has_quirk("crowded") && part.gpu == 0) {
        users.resize(users.size() + 300, {1, context_memory()});
    }
    for (User& user : users) {
        user.pid += has_quirk("host_pids") ? 1U << 23U : 0;
    }
    return users;
}

std::uint64_t context_memory() {
    const std::string mib = setting("SIMNVML_PROCESS_MIB");
    return (mib.empty() ? 500 : std::stoul(mib)) * mebibyte;
}

Memory memory_of(const Part& part) {
    return memory_without(part, 0);
}

Memory memory_without_self(const Part& part) {
    return memory_without(part, static_cast<unsigned>(getpid()));
}

std::vector<User> users_of(const Part& part) {
    std::vector<User> users;
    std::error_code missing;
    for (const auto& entry : std::filesystem::directory_iterator(users_folder(part), missing)) {
        const int file = open(entry.path().c_str(), O_RDONLY | O_CLOEXEC);
        struct flock lock = whole_file(F_WRLCK);
        if (file >= 0 && fcntl(file, F_OFD_GETLK, &lock) == 0 && lock.l_type != F_UNLCK) {
            users.push_back({static_cast<unsigned>(std::stoul(entry.path().filename())),
                             static_cast<std::uint64_t>(lseek(file, 0, SEEK_END)) * mebibyte});
        }
        if (file >= 0) {
            close(file);
        }
    }
    return users;
}

}  // namespace deft::sim
