// The usage record: a folder in which each user has files of their own, so that nobody needs to write to
// another's. Each file stands alone, and is only ever added to or replaced in one step, so readers take no
// lock.
#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "usage/entry.hpp"

namespace deft::usage {

/// A file over this size is rolled up into half of it.
inline constexpr std::size_t roll_up_at_bytes = 1U << 20U;
/// A file over this size is neither read nor added to.
inline constexpr std::size_t largest_file_bytes = 4 * roll_up_at_bytes;

/// How the name of each file ends.
inline std::string file_suffix() {
    return ".v" + std::to_string(format_version) + ".usage";
}

/// It holds no file or lock between calls, and never waits for a lock: if a file is busy, it takes the next.
class RecordWriter {
public:
    /// A missing folder is made with its parent's permissions.
    explicit RecordWriter(std::string dir) : dir_(std::move(dir)) {}

    [[nodiscard]] const std::string& dir() const { return dir_; }

    /// Throws SystemFault, and has then added nothing.
    void append(const Entry& entry);

private:
    std::string dir_;
    std::string spare_;  ///< An unpredictable name, for when others have taken all the usual ones.
};

/// Calls `take` for each entry. One that names another user than its file's owner is given to the owner.
/// Returns a sentence for each thing that had to be left out; none if the folder does not exist.
std::vector<std::string> read_record(const std::string& dir, const std::function<void(Entry)>& take);

}  // namespace deft::usage
