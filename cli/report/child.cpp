#include "cli/report/child.hpp"

#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <chrono>
#include <csignal>

#include "cli/common/launch.hpp"
#include "cli/common/value_text.hpp"
#include "support/subprocess.hpp"

namespace deft::cli {
namespace {

pid_t spawn(std::vector<std::string>& command, bool stdout_to_stderr, const sigset_t& mask) {
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSIGMASK);
    posix_spawnattr_setsigmask(&attributes, &mask);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    if (stdout_to_stderr) {
        posix_spawn_file_actions_adddup2(&actions, STDERR_FILENO, STDOUT_FILENO);
    }
    pid_t child = 0;
    const int error = posix_spawnp(&child, command.front().c_str(), &actions, &attributes,
                                   argv_of(command).data(), environ);
    posix_spawn_file_actions_destroy(&actions);
    posix_spawnattr_destroy(&attributes);
    if (error != 0) {
        fail_to_run(command.front(), error);
    }
    return child;
}

}  // namespace

Outcome run_child(std::vector<std::string> command, bool stdout_to_stderr) {
    sigset_t awaited;
    sigemptyset(&awaited);
    for (const int number : {SIGCHLD, SIGINT, SIGQUIT, SIGTERM, SIGHUP}) {
        sigaddset(&awaited, number);
    }
    sigset_t previous;
    sigprocmask(SIG_BLOCK, &awaited, &previous);  // For good: a second Ctrl-C must not cost the report.
    std::signal(SIGCHLD, SIG_DFL);                // If it is ignored, there is no status to wait for.

    const auto start = std::chrono::steady_clock::now();
    const pid_t child = spawn(command, stdout_to_stderr, previous);
    int status = 0;
    while (waitpid(child, &status, WNOHANG) == 0) {
        // What the terminal sends has reached the child too.
        if (siginfo_t signal{};
            sigwaitinfo(&awaited, &signal) > 0 && signal.si_signo != SIGCHLD && signal.si_code != SI_KERNEL) {
            kill(child, signal.si_signo);
        }
    }
    constexpr int by_signal = 128;
    return {WIFSIGNALED(status) ? by_signal + WTERMSIG(status) : WEXITSTATUS(status),
            in_seconds(std::chrono::steady_clock::now() - start)};
}

}  // namespace deft::cli
