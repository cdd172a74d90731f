// libc's ways to start a program. Each keeps Deft in the child (see child_preload.hpp), and gives the child
// SIGBUS as the application has set it. All but system and popen are safe after vfork.
#include <alloca.h>
#include <fcntl.h>
#include <spawn.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <cstdarg>
#include <cstdio>
#include <new>
#include <string>
#include <vector>

#include "interpose/libc/application_mask.hpp"
#include "interpose/libc/child_preload.hpp"
#include "interpose/libc/next.hpp"
#include "shm/file/bus_handler.hpp"
#include "support/process_environment.hpp"

namespace deft::libc {
namespace {

using Strings = char* const*;
using PosixSpawn = int(pid_t*, const char*, const posix_spawn_file_actions_t*, const posix_spawnattr_t*,
                       Strings, Strings);

constinit Next<int(const char*, Strings)> next_execv{"execv"};
constinit Next<int(const char*, Strings)> next_execvp{"execvp"};
constinit Next<int(const char*, Strings, Strings)> next_execve{"execve"};
constinit Next<int(const char*, Strings, Strings)> next_execvpe{"execvpe"};
constinit Next<int(int, Strings, Strings)> next_fexecve{"fexecve"};
// The older versions run a file that is no program through the shell, where these fail with ENOEXEC.
constinit Next<PosixSpawn> next_posix_spawn{"posix_spawn", "GLIBC_2.15"};
constinit Next<PosixSpawn> next_posix_spawnp{"posix_spawnp", "GLIBC_2.15"};
constinit Next<int(const char*)> next_system{"system"};
constinit Next<FILE*(const char*, const char*)> next_popen{"popen"};

[[gnu::constructor]] void find_exec_functions() {
    next_execv.get();
    next_execvp.get();
    next_execve.get();
    next_execvpe.get();
    next_fexecve.get();
    next_posix_spawn.get();
    next_posix_spawnp.get();
    next_system.get();
    next_popen.get();
}

Executable at_path(const char* path) {
    return {AT_FDCWD, path};
}

Executable in_path(const char* name) {
    return {AT_FDCWD, name, Executable::Search::in_path};
}

/// Calls `start` with the environment that the child should have.
template <typename Start>
int start_program(const Executable& program, Strings environment, Start start) {
    const ChildPreload preload(program, environment);
    if (preload.needed()) {
        void* const memory = alloca(preload.size());
        environment = preload.environment_in(memory);
    }
    const ApplicationMask mask;
    const shm::BusActionForExec action;
    return start(environment);
}

int exec_path(const char* path, Strings arguments, Strings environment) {
    return start_program(at_path(path), environment,
                         [&](Strings changed) { return next_execve.get()(path, arguments, changed); });
}

// Another preload may hook these without their siblings that take an environment.
int exec_path(const char* path, Strings arguments) {
    return start_program(at_path(path), current_environment(), [&](Strings changed) {
        return changed == current_environment() ? next_execv.get()(path, arguments)
                                                : next_execve.get()(path, arguments, changed);
    });
}

int exec_found(const char* name, Strings arguments) {
    return start_program(in_path(name), current_environment(), [&](Strings changed) {
        return changed == current_environment() ? next_execvp.get()(name, arguments)
                                                : next_execvpe.get()(name, arguments, changed);
    });
}

/// Calls `exec` with the arguments of an execl function as an array. `rest` is then past their null.
template <typename Exec>
int exec_listed(const char* first, std::va_list& rest, Exec exec) {
    std::size_t count = 1;
    std::va_list counted;
    va_copy(counted, rest);
    while (va_arg(counted, char*) != nullptr) {
        ++count;
    }
    va_end(counted);
    auto* const arguments = static_cast<const char**>(alloca((count + 1) * sizeof(char*)));
    arguments[0] = first;
    for (std::size_t index = 1; index <= count; ++index) {
        arguments[index] = va_arg(rest, char*);
    }
    return exec(const_cast<Strings>(arguments));  // NOLINT(*-const-cast): exec does not write to them.
}

std::string quoted_for_shell(std::string_view text) {
    std::string quoted = "'";
    for (const char letter : text) {
        quoted += letter == '\'' ? std::string_view("'\\''") : std::string_view(&letter, 1);
    }
    return quoted + '\'';
}

/// system and popen take no environment, and spawn from within libc. So their shell is told to make the
/// changes and start another. Empty if there are none.
std::string command_with_changes(const char* command) try {
    if (command == nullptr) {
        return {};
    }
    std::string changes;
    if (const ChildPreload preload(at_path("/bin/sh"), current_environment()); preload.needed()) {
        std::vector<char> memory(preload.size());
        preload.environment_in(memory.data());
        changes = "export " + quoted_for_shell(preload.assignment_in(memory.data())) + "; ";
    }
    if (struct sigaction action{}; shm::bus_handler_is_held() &&
                                   shm::exchange_bus_action(nullptr, &action, shm::libc_sigaction) == 0 &&
                                   action.sa_handler == SIG_IGN) {
        changes += "trap '' BUS; ";
    }
    return changes.empty() ? changes : changes + "exec /bin/sh -c " + quoted_for_shell(command) + " sh";
} catch (const std::bad_alloc&) {
    return {};
}

}  // namespace

DEFT_EXPORT(int, execve, const char* path, Strings arguments, Strings environment) {
    return exec_path(path, arguments, environment);
}

DEFT_EXPORT(int, execv, const char* path, Strings arguments) {
    return exec_path(path, arguments);
}

DEFT_EXPORT(int, execvp, const char* name, Strings arguments) {
    return exec_found(name, arguments);
}

DEFT_EXPORT(int, execvpe, const char* name, Strings arguments, Strings environment) {
    return start_program(in_path(name), environment,
                         [&](Strings changed) { return next_execvpe.get()(name, arguments, changed); });
}

DEFT_EXPORT(int, fexecve, int fd, Strings arguments, Strings environment) {
    return start_program({fd, ""}, environment,
                         [&](Strings changed) { return next_fexecve.get()(fd, arguments, changed); });
}

// By system call, since glibc has this function only from 2.34 on.
DEFT_EXPORT(int, execveat, int folder, const char* path, Strings arguments, Strings environment, int flags) {
    return start_program({folder, path}, environment, [&](Strings changed) {
        return static_cast<int>(::syscall(SYS_execveat, folder, path, arguments, changed, flags));
    });
}

// NOLINTBEGIN(cert-dcl50-cpp,modernize-avoid-variadic-functions): these are libc's signatures.
DEFT_EXPORT(int, execl, const char* path, const char* first, ...) {
    std::va_list rest;
    va_start(rest, first);
    const int result =
        exec_listed(first, rest, [&](Strings arguments) { return exec_path(path, arguments); });
    va_end(rest);
    return result;
}

DEFT_EXPORT(int, execlp, const char* name, const char* first, ...) {
    std::va_list rest;
    va_start(rest, first);
    const int result =
        exec_listed(first, rest, [&](Strings arguments) { return exec_found(name, arguments); });
    va_end(rest);
    return result;
}

DEFT_EXPORT(int, execle, const char* path, const char* first, ...) {
    std::va_list rest;
    va_start(rest, first);
    const int result = exec_listed(
        first, rest, [&](Strings arguments) { return exec_path(path, arguments, va_arg(rest, Strings)); });
    va_end(rest);
    return result;
}
// NOLINTEND(cert-dcl50-cpp,modernize-avoid-variadic-functions)

DEFT_EXPORT(int, posix_spawn, pid_t* child, const char* path, const posix_spawn_file_actions_t* actions,
            const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return start_program(at_path(path), environment, [&](Strings changed) {
        return next_posix_spawn.get()(child, path, actions, attributes, arguments, changed);
    });
}

DEFT_EXPORT(int, posix_spawnp, pid_t* child, const char* name, const posix_spawn_file_actions_t* actions,
            const posix_spawnattr_t* attributes, Strings arguments, Strings environment) {
    return start_program(in_path(name), environment, [&](Strings changed) {
        return next_posix_spawnp.get()(child, name, actions, attributes, arguments, changed);
    });
}

DEFT_EXPORT(int, system, const char* command) {
    const std::string changed = command_with_changes(command);
    const ApplicationMask mask;
    return next_system.get()(changed.empty() ? command : changed.c_str());
}

DEFT_EXPORT(FILE*, popen, const char* command, const char* mode) {
    const std::string changed = command_with_changes(command);
    const ApplicationMask mask;
    return next_popen.get()(changed.empty() ? command : changed.c_str(), mode);
}

}  // namespace deft::libc
