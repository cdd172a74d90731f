#include "cli/common/survey.hpp"

#include <algorithm>
#include <stdexcept>

namespace deft::cli {
namespace {

Gpu read_gpu(const shm::TableFile& table) {
    Gpu gpu{table, {}};
    for (shm::MemberInfo& member : shm::read_members(table.path)) {
        gpu.processes.push_back({std::move(member), {}, {}});
    }
    std::sort(gpu.processes.begin(), gpu.processes.end(), [](const Process& a, const Process& b) {
        return std::pair(-a.member.priority, a.member.slot) < std::pair(-b.member.priority, b.member.slot);
    });
    return gpu;
}

}  // namespace

Survey read_tables(const std::filesystem::path& dir) {
    Survey survey{std::filesystem::absolute(dir), {}, {}};
    survey.other_releases = shm::find_other_releases(survey.dir);
    for (const shm::TableFile& table : shm::find_tables(survey.dir)) {
        try {
            survey.gpus.push_back(read_gpu(table));
        } catch (const std::runtime_error& error) {
            survey.problems.emplace_back(error.what());
        }
    }
    return survey;
}

void identify_processes(Survey& survey, const ProcessView& view, UserNames& users) {
    for (Gpu& gpu : survey.gpus) {
        for (Process& process : gpu.processes) {
            process.identity = view.identify(process.member);
            process.user = users.of(process.identity.uid);
        }
    }
}

Survey take_survey(const std::filesystem::path& dir) {
    Survey survey = read_tables(dir);
    UserNames users;
    identify_processes(survey, ProcessView(), users);
    return survey;
}

}  // namespace deft::cli
