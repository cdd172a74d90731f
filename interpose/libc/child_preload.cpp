#include "interpose/libc/child_preload.hpp"

#include <gnu/lib-names.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <climits>
#include <cstdlib>
#include <cstring>

#include "interpose/driver/loader.hpp"

namespace deft::libc {
namespace {

constexpr std::string_view assignment = "LD_PRELOAD=";
constexpr std::string_view separators = " :";
/// Follows a path that Deft has added. To the loader it is only separators.
constexpr std::string_view added_mark = ": :";
/// The environment is built on the caller's stack.
constexpr std::size_t most_bytes = 128U << 10U;

// Written once, by the constructor.
constinit std::array<char, PATH_MAX> own_path{};  ///< Absolute, or empty if LD_PRELOAD cannot hold it.
constinit const char* own_loader = "";

std::string_view file_name(std::string_view path) {
    return path.substr(path.rfind('/') + 1);
}

std::string_view first_entry(std::string_view list) {
    return list.substr(0, list.find_first_of(separators));
}

bool has_deft(std::string_view list) {
    while (!list.empty()) {
        const std::string_view entry = first_entry(list);
        const std::string_view name = file_name(entry);
        if (name.starts_with("libdeft.") || name.starts_with("libdeft-") ||
            name == file_name(own_path.data())) {
            return true;
        }
        list.remove_prefix(std::min(entry.size() + 1, list.size()));
    }
    return false;
}

/// Deft goes first, where no other dlsym hook can hide it. Only a sanitizer must stay ahead.
std::size_t place_in(std::string_view list) {
    const std::string_view name = file_name(first_entry(list));
    return name.starts_with("libasan.") || name.starts_with("libclang_rt.asan") ? first_entry(list).size()
                                                                                : 0;
}

/// Takes out ":PATH" and the mark, in place. The array of variables must keep its length, since some runtimes
/// find the auxiliary vector behind it.
void hide_added_path(char* variable) {
    const std::string_view text = variable;
    const std::size_t mark = text.find(added_mark);
    const std::size_t start = mark != std::string_view::npos ? text.rfind(':', mark - 1) : mark;
    if (start != std::string_view::npos && has_deft(text.substr(start, mark - start))) {
        char* const end = std::ranges::copy(text.substr(mark + added_mark.size()), variable + start).out;
        std::fill(end, variable + text.size(), '\0');
    }
}

void note_own_files() {
    const link_map* const own = loader::own_object();
    for (const link_map* object = own; object != nullptr; object = object->l_next) {
        own_loader = file_name(object->l_name) == LD_SO ? object->l_name : own_loader;
    }
    if (own != nullptr && own->l_name[0] == '/') {
        std::strncpy(own_path.data(), own->l_name, own_path.size() - 1);
    } else if (own == nullptr || ::realpath(own->l_name, own_path.data()) == nullptr) {
        own_path[0] = '\0';
    }
    if (std::strpbrk(own_path.data(), " :$") != nullptr) {
        own_path[0] = '\0';
    }
}

[[gnu::constructor]] void prepare_at_load() {
    const int saved_errno = errno;
    note_own_files();
    for (char** variable = environ; variable != nullptr && *variable != nullptr; ++variable) {
        if (std::string_view(*variable).starts_with(assignment)) {
            hide_added_path(*variable);
        }
    }
    errno = saved_errno;
}

}  // namespace

ChildPreload::ChildPreload(const Executable& program, char* const* environment) : environment_(environment) {
    bool off = false;
    for (; environment != nullptr && environment[count_] != nullptr; ++count_) {
        const std::string_view variable = environment[count_];
        off = off || variable == "DEFT_MODE=off";
        if (variable.starts_with(assignment)) {  // The loader takes the last.
            position_ = count_;
            list_ = variable.substr(assignment.size());
        }
    }
    const int saved_errno = errno;
    // The library may be out of reach by now, after a change of root, mounts or user.
    if (off || list_.find_first_not_of(separators) == std::string_view::npos || has_deft(list_) ||
        size() > most_bytes || ::access(own_path.data(), R_OK) != 0 || !is_started_by(own_loader, program)) {
        list_ = {};
    }
    errno = saved_errno;
}

std::size_t ChildPreload::size() const {
    return (count_ + 1) * sizeof(char*) + assignment.size() + list_.size() + sizeof ":" +
           std::strlen(own_path.data()) + added_mark.size();
}

char* ChildPreload::assignment_in(void* memory) const {
    return static_cast<char*>(memory) + (count_ + 1) * sizeof(char*);
}

char** ChildPreload::environment_in(void* memory) const {
    auto* const variables = static_cast<char**>(memory);
    std::copy_n(environment_, count_ + 1, variables);
    char* end = variables[position_] = assignment_in(memory);
    const std::size_t place = place_in(list_);
    for (const std::string_view part : {assignment, list_.substr(0, place), std::string_view(":"),
                                        std::string_view(own_path.data()), added_mark, list_.substr(place)}) {
        end = std::ranges::copy(part, end).out;
    }
    *end = '\0';
    return variables;
}

}  // namespace deft::libc
