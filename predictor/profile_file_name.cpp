#include "predictor/profile_file_name.hpp"

#include <fmt/format.h>

#include "predictor/profile_file.hpp"
#include "support/hash.hpp"

namespace deft::predictor {
namespace {

constexpr std::string_view suffix = ".json";

/// A part for people to recognise, then a hash that tells apart the texts which share that part.
std::string name_part(std::string_view text) {
    constexpr std::size_t longest_readable = 40;
    std::string readable;
    for (const char c : text) {
        const bool plain = (c >= 'a' && c <= 'z') || (c >= 'A' && c <= 'Z') || (c >= '0' && c <= '9');
        if (readable.size() < longest_readable) {
            readable += plain ? c : '_';
        }
    }
    return fmt::format("{}-{:016x}", readable, stable_hash(text));
}

}  // namespace

std::string profile_path(const std::string& dir, std::string_view name, std::string_view gpu_model) {
    return fmt::format("{}/{}.{}{}", dir.empty() ? "." : dir, name_part(name), name_part(gpu_model), suffix);
}

bool is_profile_of(std::string_view file_name, std::string_view name) {
    return file_name.starts_with(name_part(name) + '.') && file_name.ends_with(suffix);
}

}  // namespace deft::predictor
