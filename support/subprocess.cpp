#include "support/subprocess.hpp"

#include <fcntl.h>
#include <sched.h>
#include <spawn.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include <csignal>
#include <cstdlib>
#include <string_view>
#include <utility>

#include "support/file.hpp"
#include "support/process_environment.hpp"
#include "support/text.hpp"

namespace deft {
namespace {

class Spawn {
public:
    Spawn(std::vector<std::string>& command, std::vector<std::string>& environment)
        : arguments_(argv_of(command)),
          environment_(argv_of(environment)),
          output_(::memfd_create("deft", MFD_CLOEXEC)) {
        if (output_ < 0) {
            throw SystemFault();
        }
        ::posix_spawn_file_actions_init(&actions_);
        ::posix_spawn_file_actions_adddup2(&actions_, output_, STDOUT_FILENO);
        ::posix_spawn_file_actions_addopen(&actions_, STDIN_FILENO, "/dev/null", O_RDONLY, 0);
        ::posix_spawn_file_actions_addopen(&actions_, STDERR_FILENO, "/dev/null", O_WRONLY, 0);
    }
    ~Spawn() {
        ::posix_spawn_file_actions_destroy(&actions_);
        ::close(output_);
    }
    Spawn(const Spawn&) = delete;
    Spawn& operator=(const Spawn&) = delete;

    std::string run() {
        // A child that never execs may end without a signal, and only a wait for clones finds it. So one such
        // stands in between, on this process's memory and files, while this thread is suspended.
        std::vector<std::byte> stack(256U << 10U);
        const pid_t go_between =
            ::clone(spawn_and_wait, stack.data() + stack.size(), CLONE_VM | CLONE_FILES | CLONE_VFORK, this);
        if (go_between < 0) {
            throw SystemFault();
        }
        ::waitpid(go_between, nullptr, static_cast<int>(__WCLONE));
        if (error_ != 0) {
            throw SystemFault(error_);
        }
        constexpr std::size_t most_bytes = 64U << 20U;
        return read_open_file(output_, most_bytes);
    }

private:
    static int spawn_and_wait(void* argument) {
        auto& self = *static_cast<Spawn*>(argument);
        pid_t child = 0;
        self.error_ = ::posix_spawn(&child, self.arguments_[0], &self.actions_, nullptr,
                                    self.arguments_.data(), self.environment_.data());
        for (int waited_ms = 0; self.error_ == 0 && ::waitpid(child, nullptr, WNOHANG) == 0; ++waited_ms) {
            // It would keep an ended application's files open, and with them a pipeline waiting.
            if (waited_ms == 20'000 || ::getppid() != self.application_) {
                ::kill(child, SIGKILL);
                self.error_ = ETIMEDOUT;
            }
            ::usleep(1000);
        }
        return 0;
    }

    std::vector<char*> arguments_;
    std::vector<char*> environment_;
    posix_spawn_file_actions_t actions_{};
    pid_t application_ = ::getpid();
    int output_ = -1;
    int error_ = 0;
};

}  // namespace

std::vector<char*> argv_of(std::vector<std::string>& command) {
    std::vector<char*> argv;
    argv.reserve(command.size() + 1);
    for (std::string& argument : command) {
        argv.push_back(argument.data());
    }
    argv.push_back(nullptr);
    return argv;
}

Program::Program(std::string name) : name_(std::move(name)) {
    if (const char* const path = std::getenv("PATH")) {  // NOLINT(concurrency-mt-unsafe)
        folders_ = path;
    }
    for (char** entry = current_environment(); entry != nullptr && *entry != nullptr; ++entry) {
        if (!std::string_view(*entry).starts_with("LD_PRELOAD=")) {
            environment_.emplace_back(*entry);
        }
    }
}

std::string Program::find() const {
    if (name_.find('/') != std::string::npos) {
        return name_;
    }
    const std::string folders = folders_ + ':';  // An empty entry means ".", also at the end.
    for (const std::string_view folder : split(folders, ':')) {
        std::string file = std::string(folder.empty() ? "." : folder) + '/' + name_;
        struct stat status {};
        if (::stat(file.c_str(), &status) == 0 && S_ISREG(status.st_mode) &&
            ::access(file.c_str(), X_OK) == 0) {
            return file;
        }
    }
    throw SystemFault(ENOENT);
}

std::string Program::output(std::vector<std::string> arguments) const {
    arguments.insert(arguments.begin(), find());
    std::vector<std::string> environment = environment_;
    return Spawn(arguments, environment).run();
}

std::string output_of(std::vector<std::string> command) {
    return Program(command.front()).output({command.begin() + 1, command.end()});
}

}  // namespace deft
