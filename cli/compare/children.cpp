#include "cli/compare/children.hpp"

#include <fcntl.h>
#include <fmt/ranges.h>
#include <spawn.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <map>
#include <set>

#include "cli/common/failure.hpp"
#include "cli/common/launch.hpp"
#include "config/values.hpp"
#include "support/file.hpp"
#include "support/subprocess.hpp"

namespace deft::cli::compare {
namespace {

using namespace std::chrono_literals;

constexpr int by_signal = 128;

sigset_t ending_signals() {
    sigset_t signals;
    sigemptyset(&signals);
    for (const int number : {SIGINT, SIGQUIT, SIGTERM, SIGHUP}) {
        struct sigaction action {};
        sigaction(number, nullptr, &action);
        if (number != SIGHUP || action.sa_handler != SIG_IGN) {  // As under nohup.
            sigaddset(&signals, number);
        }
    }
    return signals;
}

/// 0 if none has come within that time.
int next_signal(std::chrono::nanoseconds time) {
    const sigset_t signals = ending_signals();
    const timespec limit{time / 1s, (time % 1s).count()};
    return std::max(sigtimedwait(&signals, nullptr, &limit), 0);
}

int exit_code_of(int status) {
    return WIFSIGNALED(status) ? by_signal + WTERMSIG(status) : WEXITSTATUS(status);
}

/// With their exit codes.
std::map<pid_t, int> ended_children;

/// Collects all that have ended, adopted ones too.
void reap() {
    int status = 0;
    for (pid_t pid = 0; (pid = waitpid(-1, &status, WNOHANG)) > 0;) {
        ended_children[pid] = exit_code_of(status);
    }
}

std::vector<pid_t> descendants() {
    std::multimap<pid_t, pid_t> children;
    std::error_code gone;
    for (const auto& entry : std::filesystem::directory_iterator("/proc", gone)) {
        if (const auto pid = parse_count(entry.path().filename().native())) {
            const std::string stat = read_file_or_empty(entry.path() / "stat");
            if (const std::size_t name_end = stat.rfind(") "); name_end != std::string::npos) {
                children.emplace(std::strtol(&stat[name_end + 3], nullptr, 10), *pid);  // After the state.
            }
        }
    }
    std::vector<pid_t> found{getpid()};
    for (std::size_t i = 0; i < found.size(); ++i) {
        while (const auto child = children.extract(found[i])) {
            found.push_back(child.mapped());
        }
    }
    return {found.begin() + 1, found.end()};
}

}  // namespace

void continue_in_new_session() {
    sigset_t awaited = ending_signals();
    sigaddset(&awaited, SIGCHLD);
    sigprocmask(SIG_BLOCK, &awaited, nullptr);
    std::signal(SIGCHLD, SIG_DFL);  // If it is ignored, there is no status to wait for.
    const pid_t parent = getpid();
    const pid_t worker = fork();
    if (worker < 0) {
        throw Failure(ExitCode::failure, fmt::format("cannot start a process: {}", std::strerror(errno)));
    }
    if (worker == 0) {
        setsid();
        prctl(PR_SET_CHILD_SUBREAPER, 1);  // Orphans stay its descendants.
        prctl(PR_SET_PDEATHSIG, SIGTERM);
        if (getppid() != parent) {
            throw QuietExit(by_signal + SIGTERM);
        }
        return;
    }
    int status = 0;
    while (waitpid(worker, &status, WNOHANG) == 0) {
        if (const int number = sigwaitinfo(&awaited, nullptr); number > 0 && number != SIGCHLD) {
            kill(worker, number);
        }
    }
    throw QuietExit(exit_code_of(status));
}

void sleep_unless_interrupted(std::chrono::nanoseconds time) {
    if (const int number = next_signal(time)) {
        throw QuietExit(by_signal + number);
    }
}

Child::Child(std::string log) : log_(std::move(log)) {
    if (!std::ofstream(log_)) {
        throw Failure(ExitCode::usage, fmt::format("cannot write {}: {}; give --logs another folder", log_,
                                                   std::strerror(errno)));
    }
}

void Child::start(std::vector<std::string> arguments) {
    sigset_t none;
    sigemptyset(&none);
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    // In a group of its own, a script's "kill 0" reaches only that script.
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETPGROUP);
    posix_spawnattr_setsigmask(&attributes, &none);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_addopen(&actions, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
    posix_spawn_file_actions_addopen(&actions, STDOUT_FILENO, log_.c_str(), O_WRONLY | O_APPEND, 0);
    posix_spawn_file_actions_adddup2(&actions, STDOUT_FILENO, STDERR_FILENO);
    const int error = posix_spawn(&pid_, arguments.front().c_str(), &actions, &attributes,
                                  argv_of(arguments).data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) {
        fail_to_run(arguments.front(), error);
    }
    code_.reset();
    ended_children.erase(pid_);  // An orphan may have had this PID.
}

std::optional<int> Child::exit_code() {
    reap();
    if (const auto ended = ended_children.extract(pid_)) {
        code_ = ended.mapped();
    }
    return code_ == 0 && kill(-pid_, 0) == 0 ? std::nullopt : code_;
}

void Child::show_output() const {
    constexpr std::streamoff most_bytes = 4096;
    constexpr std::size_t most_lines = 15;
    std::ifstream file(log_, std::ios::ate);
    file.seekg(std::max<std::streamoff>(file.tellg() - most_bytes, 0));
    std::string tail(most_bytes, '\0');
    tail.resize(static_cast<std::size_t>(file.read(tail.data(), most_bytes).gcount()));
    const auto lines = split(tail, '\n');
    std::string text =
        fmt::format("{} {}\n", lines.empty() ? "There is no output in" : "The end of", printable(log_));
    for (const std::string_view line : std::span(lines).last(std::min(lines.size(), most_lines))) {
        text += fmt::format("  | {}\n", printable(line));
    }
    write_to_stderr(text, 1s);
}

void end_descendants() {
    // By groups, so that a process that is being forked just now gets the signal too.
    std::set<pid_t> groups;
    for (const pid_t pid : descendants()) {
        if (const pid_t group = getpgid(pid);
            group > 1 && group != getpgrp() && groups.insert(group).second) {
            killpg(group, SIGTERM);
            killpg(group, SIGCONT);
        }
    }
    using Clock = std::chrono::steady_clock;
    const auto begun = Clock::now();
    for (bool hurry = false; !descendants().empty(); reap()) {
        if (Clock::now() > begun + 30s) {  // The driver can take seconds to let a killed process go.
            complain(fmt::format("warning: cannot end the processes {}", fmt::join(descendants(), ", ")));
            return;
        }
        if (hurry || Clock::now() > begun + 3s) {
            for (const pid_t pid : descendants()) {
                kill(pid, SIGKILL);
            }
        }
        hurry = next_signal(20ms) != 0 || hurry;
    }
}

}  // namespace deft::cli::compare
