// Performs the steps that its arguments name, around SIGBUS, and prints what it sees.
//
//   gpu              uses the simulated GPU
//   reserve          starts CUDA with a reservation, and no context
//   truncate         empties the files in DEFT_DIR, and uses the GPU at once
//   handle HOW       sets an action: by sigaction (plain, once, nodefer, altstack), signal, sysv_signal,
//                    sigset, or ignore
//   block, unblock   all signals
//   fault            touches a truncated file of its own; the handler makes it longer
//   fault_and_jump   the same, but the handler uses the GPU and leaves by siglongjmp
//   kill             sends SIGBUS to the process
//   in_handler       truncates in a handler of SIGUSR1 that blocks all signals
//   show             prints the action and the mask
//   fork, vfork      goes on in a forked child; or has a child of vfork reset its signals and exit
//   exec, spawn      goes on in a new program
//   system           runs the next step in a new program
#include <cuda.h>
#include <glob.h>
#include <setjmp.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#pragma GCC diagnostic ignored "-Wdeprecated-declarations"  // Programs still call sigset.

static int own_file = -1;
static volatile char* own_page;
static sigjmp_buf way_out;
static volatile sig_atomic_t jumps;

static int is(const char* word, const char* expected) {
    return strcmp(word, expected) == 0;
}

static void use_gpu(void) {
    static CUdeviceptr buffer;
    CUcontext context = NULL;
    if ((buffer == 0 && (cuInit(0) || cuDevicePrimaryCtxRetain(&context, 0) || cuCtxSetCurrent(context) ||
                         cuMemAlloc(&buffer, 1))) ||
        cuMemsetD8Async(buffer, 0, 1, NULL) || cuCtxSynchronize()) {
        abort();
    }
}

static void truncate_tables(int unused) {
    (void)unused;
    glob_t files = {0};
    const char* const dir = getenv("DEFT_DIR");
    if (dir != NULL && chdir(dir) == 0 && glob("*", 0, NULL, &files) == 0) {
        for (size_t i = 0; i < files.gl_pathc; ++i) {
            if (truncate(files.gl_pathv[i], 0) != 0) {
                abort();
            }
        }
        globfree(&files);
    }
    use_gpu();
}

static void print_mask(void) {
    sigset_t mask;
    pthread_sigmask(SIG_BLOCK, NULL, &mask);
    printf("blocked bus=%d usr2=%d\n", sigismember(&mask, SIGBUS), sigismember(&mask, SIGUSR2));
}

static void plain_handler(int number) {
    if (jumps) {
        use_gpu();
        siglongjmp(way_out, 1);
    }
    stack_t stack;
    sigaltstack(NULL, &stack);
    printf("handled %d on_altstack=%d ", number, (stack.ss_flags & SS_ONSTACK) != 0);
    print_mask();
    if (own_file >= 0 && ftruncate(own_file, 1) != 0) {
        abort();
    }
}

static void detailed_handler(int number, siginfo_t* info, void* context) {
    (void)context;
    printf("code=%d own=%d ", info->si_code,
           info->si_code > 0 ? info->si_addr == own_page : info->si_pid == getpid());
    plain_handler(number);
}

static void handle(const char* how) {
    static char stack[1 << 17];
    struct sigaction action = {.sa_sigaction = detailed_handler, .sa_flags = SA_SIGINFO};
    sigaddset(&action.sa_mask, SIGUSR2);
    sigaltstack(&(stack_t){.ss_sp = stack, .ss_size = sizeof stack}, NULL);
    if (is(how, "signal") || is(how, "ignore")) {
        action.sa_handler = signal(SIGBUS, is(how, "ignore") ? SIG_IGN : plain_handler);
    } else if (is(how, "sysv_signal")) {
        action.sa_handler = sysv_signal(SIGBUS, plain_handler);
    } else if (is(how, "sigset")) {
        action.sa_handler = sigset(SIGBUS, plain_handler);
    } else {
        action.sa_flags |= (is(how, "once") ? (int)SA_RESETHAND : 0) | (is(how, "nodefer") ? SA_NODEFER : 0) |
                           (is(how, "altstack") ? SA_ONSTACK : 0);
        const struct sigaction wanted = action;
        sigaction(SIGBUS, &wanted, &action);
    }
    printf("was_default=%d\n", action.sa_handler == SIG_DFL);
}

static void fault(int and_jump) {
    own_file = memfd_create("own", 0);
    own_page = mmap(NULL, 1, PROT_READ, MAP_SHARED, own_file, 0);
    jumps = and_jump;
    if (sigsetjmp(way_out, 1) == 0) {
        printf("read %d\n", *own_page);
    }
    jumps = 0;
}

static void show(int number) {
    struct sigaction action;
    sigaction(number, NULL, &action);
    const int flags = SA_SIGINFO | SA_ONSTACK | SA_RESTART | SA_NODEFER | (int)SA_RESETHAND;
    printf("action of %d: default=%d ignored=%d own=%d flags=%x bus=%d usr2=%d\n", number,
           action.sa_handler == SIG_DFL, action.sa_handler == SIG_IGN,
           action.sa_handler == plain_handler || action.sa_sigaction == detailed_handler,
           (unsigned)(action.sa_flags & flags), sigismember(&action.sa_mask, SIGBUS),
           sigismember(&action.sa_mask, SIGUSR2));
}

static void end_like(pid_t child) {
    int status = 0;
    waitpid(child, &status, 0);
    exit(WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status));
}

/// As Python's subprocess does.
static void reset_signals_after_vfork(void) {
    static const sigset_t none;
    const pid_t child = vfork();  // NOLINT(*.vfork, *-unsafe-functions)
    if (child == 0) {
        signal(SIGBUS, SIG_DFL);                // NOLINT(*.Vfork)
        sigprocmask(SIG_SETMASK, &none, NULL);  // NOLINT(*.Vfork)
        _exit(0);
    }
    waitpid(child, NULL, 0);
}

int main(int count, char** steps) {
    (void)count;
    char* const program = *steps;
    setvbuf(stdout, NULL, _IONBF, 0);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    struct sigaction all_blocked = {.sa_handler = truncate_tables};
    sigfillset(&all_blocked.sa_mask);
    sigaction(SIGUSR1, &all_blocked, NULL);
    while (*++steps != NULL) {
        const char* const step = *steps;
        pid_t child = 0;
        if (is(step, "gpu")) {
            use_gpu();
        } else if (is(step, "reserve")) {
            setenv("DEFT_GPU", "auto", 1);
            printf("started %d\n", cuInit(0));
        } else if (is(step, "truncate")) {
            truncate_tables(0);
        } else if (is(step, "handle")) {
            handle(*++steps);
        } else if (is(step, "block") || is(step, "unblock")) {
            pthread_sigmask(is(step, "block") ? SIG_BLOCK : SIG_UNBLOCK, &all_blocked.sa_mask, NULL);
        } else if (is(step, "fault") || is(step, "fault_and_jump")) {
            fault(!is(step, "fault"));
        } else if (is(step, "kill")) {
            kill(getpid(), SIGBUS);
        } else if (is(step, "in_handler")) {
            raise(SIGUSR1);
        } else if (is(step, "show")) {
            show(SIGBUS);
            show(SIGUSR1);
            print_mask();
        } else if (is(step, "vfork")) {
            reset_signals_after_vfork();
        } else if (is(step, "fork")) {
            child = fork();
        } else if (is(step, "exec")) {
            *steps = program;
            execv(program, steps);
        } else if (is(step, "spawn")) {
            *steps = program;
            posix_spawn(&child, program, NULL, NULL, steps, environ);
        } else if (is(step, "system")) {
            setenv("PROGRAM", program, 1);
            setenv("STEP", *++steps, 1);
            // NOLINTNEXTLINE(*-command-processor)
            printf("system %d\n", system("exec \"$PROGRAM\" \"$STEP\""));
        } else {
            abort();
        }
        if (child != 0) {
            end_like(child);
        }
    }
    puts("end");
    return 0;
}
