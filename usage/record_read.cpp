#include <dirent.h>
#include <fcntl.h>
#include <fmt/format.h>
#include <sys/stat.h>

#include <algorithm>
#include <map>
#include <memory>
#include <set>
#include <stdexcept>

#include "support/file.hpp"
#include "usage/record.hpp"

namespace deft::usage {
namespace {

/// So that no user can make the report slow, or large, for the others. Each file counts as a page at least.
constexpr std::size_t most_bytes_of_an_owner = 256U << 20U;
constexpr std::size_t most_problems = 20;

/// Root may have copied the file, and the other stands for any user whom a container cannot see.
bool may_speak_for_others(uid_t owner) {
    constexpr uid_t unmapped = 65534;
    return owner == 0 || owner == unmapped;
}

class Reader {
public:
    explicit Reader(const std::function<void(Entry)>& take) : take_(take) {}

    /// Throws std::runtime_error, with what is amiss.
    void read(const std::string& path) {
        // Before opening, which could act on a device.
        struct stat status {};
        if (::lstat(path.c_str(), &status) == 0 && !S_ISREG(status.st_mode)) {
            throw std::runtime_error("it is not a regular file");
        }
        const File file(::open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK | O_NOCTTY));
        if (::fstat(file.descriptor(), &status) != 0) {
            throw SystemFault();
        }
        if (!seen_.emplace(status.st_dev, status.st_ino).second && status.st_nlink > 1) {
            throw std::runtime_error("it is a second name of a file that has been counted");
        }
        std::size_t& spent = bytes_[status.st_uid];
        if (spent > most_bytes_of_an_owner) {
            throw std::runtime_error(fmt::format("user {} has over {} MiB of files here", status.st_uid,
                                                 most_bytes_of_an_owner >> 20U));
        }
        const std::string text = read_open_file(file.descriptor(), largest_file_bytes);
        spent += std::max<std::size_t>(text.size(), 4096);
        const std::size_t damaged = parse_lines(text, [&](Entry entry) {
            if (entry.subject.uid != status.st_uid && !may_speak_for_others(status.st_uid)) {
                entry.subject.uid = status.st_uid;
                entry.subject.user.clear();
            }
            take_(std::move(entry));
        });
        if (damaged > 0) {
            note(fmt::format("left out {} damaged line{} of {}", damaged, damaged > 1 ? "s" : "", path));
        }
    }

    void note(std::string problem) {
        if (++problem_count_ <= most_problems) {
            problems_.push_back(std::move(problem));
        }
    }

    std::vector<std::string> problems() && {
        if (problem_count_ > most_problems) {
            problems_.push_back(
                fmt::format("left out all or part of {} more files", problem_count_ - most_problems));
        }
        return std::move(problems_);
    }

private:
    const std::function<void(Entry)>& take_;
    std::set<std::pair<dev_t, ino_t>> seen_;
    std::map<uid_t, std::size_t> bytes_;
    std::vector<std::string> problems_;
    std::size_t problem_count_ = 0;
};

}  // namespace

std::vector<std::string> read_record(const std::string& dir, const std::function<void(Entry)>& take) {
    const auto close_folder = [](DIR* open) { ::closedir(open); };
    const std::unique_ptr<DIR, decltype(close_folder)> folder(::opendir(dir.c_str()), close_folder);
    if (!folder) {
        if (errno == ENOENT) {
            return {};
        }
        throw SystemFault();
    }
    // A set, since a file that is replaced meanwhile may be listed twice.
    std::set<std::string> names;
    // NOLINTNEXTLINE(concurrency-mt-unsafe): no other thread has this stream.
    while (const dirent* entry = ::readdir(folder.get())) {
        names.emplace(entry->d_name);
    }
    Reader reader(take);
    for (const std::string& name : names) {
        const std::string path = fmt::format("{}/{}", dir, name);
        try {
            if (name.ends_with(file_suffix())) {
                reader.read(path);
            } else if (name.ends_with(".usage")) {
                throw std::runtime_error("it is of another release of Deft, whose command can read it");
            }
        } catch (const std::runtime_error& error) {
            reader.note(fmt::format("left out {}: {}", path, error.what()));
        }
    }
    return std::move(reader).problems();
}

}  // namespace deft::usage
