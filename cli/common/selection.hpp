// The running processes that `deft set`, `pause` and `resume` are to change.
#pragma once

#include <CLI/App.hpp>
#include <cstdint>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "cli/common/survey.hpp"

namespace deft::cli {

enum class Reach : std::uint8_t { process, job, user };

/// One process on one GPU.
struct Match {
    const Gpu* gpu;
    const Process* process;
};

/// The argument TARGET, and the switches --job and --user that say how to read it.
class TargetFlags {
public:
    explicit TargetFlags(CLI::App& command);

    [[nodiscard]] Reach reach() const;
    /// With --user. Throws Failure if there is no such user.
    [[nodiscard]] std::uint32_t uid() const;

    /// Throws Failure if there are none, unless the target is a user.
    [[nodiscard]] std::vector<Match> find(const Survey& survey) const;

private:
    [[nodiscard]] std::string text() const;

    CLI::Option* target_;
    CLI::Option* job_;
    CLI::Option* user_;
};

/// Those, and all other processes of their jobs.
std::vector<Match> whole_jobs(const Survey& survey, const std::vector<Match>& matches);

/// Warns of tables that cannot be read.
Survey survey_to_change(const std::filesystem::path& dir);

/// Throws std::runtime_error unless the caller may change these settings of the process, which are bits of
/// shm::Setting. Returns its terms, which note it if the caller is root.
shm::Terms claim_settings(const Process& process, std::uint32_t settings);

/// Calls `change` for each, and prints what it returns; that is empty if the process has left. It may throw
/// std::runtime_error. After trying all, this throws Failure if any could not be changed.
void change_each(const std::vector<Match>& matches,
                 const std::function<std::optional<std::string>(const Match&)>& change);

}  // namespace deft::cli
