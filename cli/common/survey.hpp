#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include "cli/common/account_shares.hpp"
#include "cli/common/process_view.hpp"
#include "cli/common/user_names.hpp"
#include "shm/table/inspect.hpp"

namespace deft::cli {

struct Process {
    shm::MemberInfo member;
    Identity identity;
    std::optional<std::string> user;  ///< Empty if the uid has no name here.

    [[nodiscard]] std::string user_text() const { return user.value_or(std::to_string(identity.uid)); }
};

struct Gpu {
    shm::TableFile table;
    std::vector<Process> processes;  ///< The most urgent first.

    [[nodiscard]] std::vector<AccountShare> accounts() const {
        std::vector<const shm::MemberInfo*> members;
        members.reserve(processes.size());
        for (const Process& process : processes) {
            members.push_back(&process.member);
        }
        return account_shares(members);
    }
};

/// Every process in every table of one folder.
struct Survey {
    std::filesystem::path dir;
    std::vector<Gpu> gpus;
    std::vector<std::string> problems;             ///< One for each table that could not be read.
    std::vector<shm::TableFile> other_releases{};  ///< Whose members are not shown.
};

Survey take_survey(const std::filesystem::path& dir);

// Its two steps. Take the view after the first, so that /proc already lists every member that the tables do.
Survey read_tables(const std::filesystem::path& dir);
void identify_processes(Survey& survey, const ProcessView& view, UserNames& users);

}  // namespace deft::cli
