#include "predictor/profile_file.hpp"

#include <fmt/format.h>

#include "predictor/profile_file_format.hpp"
#include "support/file.hpp"
#include "support/text.hpp"

namespace deft::predictor {
namespace {

constexpr std::string_view start_afresh = "move or delete it, and the next run saves a new one";
constexpr std::string_view another_folder =
    "check its permissions and disk, or give DEFT_PROFILE_DIR another folder";

[[noreturn]] void fail(std::string_view verb, const std::string& path, std::string_view cause,
                       std::string_view fix) {
    throw std::runtime_error(
        printable(fmt::format("cannot {} the profile {}: {}; {}", verb, path, cause, fix)));
}

}  // namespace

std::optional<Profile> load_profile(const std::string& path) {
    try {
        const auto text = read_file(path, file_format::most_bytes);
        return text ? std::optional(file_format::read(*text)) : std::nullopt;
    } catch (const SystemFault& error) {
        fail("read", path, error.what(), another_folder);
    } catch (const file_format::NewerVersion& error) {
        fail("use", path, error.what(), "upgrade Deft, or give DEFT_PROFILE_DIR another folder");
    } catch (const std::exception& error) {
        fail("use", path, error.what(), start_afresh);
    }
}

std::optional<Profile> load_own_profile(const std::string& path, std::string_view name,
                                        std::string_view gpu_model) {
    auto profile = load_profile(path);
    if (profile && profile->name != name) {
        fail("use", path, fmt::format(R"(it is for another name, "{:.80}")", printable(profile->name)),
             start_afresh);
    }
    if (profile && profile->gpu_model != gpu_model) {
        fail("use", path,
             fmt::format(R"(it is for another GPU model, "{:.80}")", printable(profile->gpu_model)),
             start_afresh);
    }
    return profile;
}

void save_profile(const std::string& path, const Profile& profile) {
    try {
        replace_file(path, file_format::write(profile), file_format::most_bytes);
    } catch (const std::exception& error) {
        fail("save", path, error.what(), another_folder);
    }
}

}  // namespace deft::predictor
