// children ROUTE PROGRAM ARGUMENT: sets LD_PRELOAD to NEW_PRELOAD, and starts the program by that route.
// children WORD: prints the word, its LD_PRELOAD, and whether Deft is loaded.
#include <dlfcn.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

// Older than glibc 2.34, only Deft has it.
// NOLINTNEXTLINE(*-redundant-declaration)
__attribute__((weak)) int execveat(int, const char*, char* const[], char* const[], int);

static int is(const char* word, const char* expected) {
    return strcmp(word, expected) == 0;
}

static int describe(const char* word) {
    Dl_info info = {0};
    dladdr(dlsym(RTLD_DEFAULT, "execve"), &info);
    printf("%s\n[%s]\n%s\n", word, getenv("LD_PRELOAD"),
           strstr(info.dli_fname, "libdeft") ? "deft" : "plain");
    return 0;
}

static void exec_by(const char* route, char** command) {
    if (is(route, "execl")) {
        execl(*command, *command, command[1], NULL);
    } else if (is(route, "execle")) {
        execle(*command, *command, command[1], NULL, environ);
    } else if (is(route, "execlp")) {
        execlp(*command, *command, command[1], NULL);
    } else if (is(route, "execv")) {
        execv(*command, command);
    } else if (is(route, "execve")) {
        execve(*command, command, environ);
    } else if (is(route, "execveat")) {
        execveat(open(".", O_PATH), *command, command, environ, 0);
    } else if (is(route, "execvp")) {
        execvp(*command, command);
    } else if (is(route, "execvpe")) {
        execvpe(*command, command, environ);
    } else if (is(route, "fexecve")) {
        fexecve(open(*command, O_RDONLY), command, environ);
    }
    perror(route);
    _exit(1);
}

static int run_in_shell(const char* route, char** command) {
    char text[4096];
    snprintf(text, sizeof text, "'%s' \"%s\"", *command, command[1]);
    if (is(route, "system")) {
        return system(text);  // NOLINT(*-command-processor)
    }
    FILE* output = popen(text, "r");  // NOLINT(*-command-processor)
    if (output == NULL) {
        return 1;
    }
    while (fgets(text, sizeof text, output) != NULL) {
        fputs(text, stdout);
    }
    return pclose(output);
}

int main(int count, char** arguments) {
    const char* const preload = getenv("NEW_PRELOAD");
    if (count < 4 || preload == NULL) {
        return describe(arguments[count - 1]);
    }
    const char* const route = arguments[1];
    char** const command = arguments + 2;
    setenv("LD_PRELOAD", preload, 1);
    pid_t child = 0;
    int error = 0;
    if (is(route, "system") || is(route, "popen")) {
        return run_in_shell(route, command) != 0;
    }
    if (is(route, "posix_spawn")) {
        error = posix_spawn(&child, *command, NULL, NULL, command, environ);
    } else if (is(route, "posix_spawnp")) {
        error = posix_spawnp(&child, *command, NULL, NULL, command, environ);
    } else if (vfork() == 0) {    // NOLINT(*.vfork, *-unsafe-functions)
        exec_by(route, command);  // NOLINT(*.Vfork)
    }
    if (error != 0) {
        return puts(strerror(error)) < 0;
    }
    int status = 1;
    wait(&status);
    return status != 0;
}
