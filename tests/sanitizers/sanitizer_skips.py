"""A pytest plugin that skips the end-to-end tests which a sanitizer's own behaviour defeats."""

import pytest

UNDER_ANY = {
    "test_launch_cost.py": "counts a launch's instructions, and the sanitizer's own vary",
    "test_memory_is_bounded_under_endless_shapes": "measures RSS, which the sanitizer's bookkeeping raises",
    "test_host_memory.py": "replaces malloc, as the sanitizer does",
    "test_opencl": "needs PoCL, which is not instrumented, and which only scripts/test.sh installs",
    "test_sanitized_programs.py": "brings a sanitizer of its own",
    "test_thread_starts.py": "replaces pthread_create, as the sanitizer does",
    "test_a_process_runs_on_without_room": "limits the address space, which the sanitizer needs",
    "test_a_process_with_no_descriptor_left": "uses up the descriptors, and UBSan's checks need a pipe",
    "RTLD_DEEPBIND": "sanitizers refuse RTLD_DEEPBIND",
}
SKIPS = {
    "address": UNDER_ANY,
    "thread": UNDER_ANY
    | {
        "test_a_signal_handler_may_exit_during_the_wait": "starts CUDA in a signal handler, on purpose",
        "test_fourteen_exclusive_starts": "counts threads, and the sanitizer has one",
        "test_threads_and_contexts_may_come_and_go": "libunwind locks after the sanitizer ends a thread",
        "test_the_predictor_sees_the_nodes": "bounds a time that the instrumented driver lengthens",
        "test_hostile_names.py::test_report[flags0]": "expects a client without debug information",
    },
}


def pytest_addoption(parser):
    parser.addoption("--sanitizer", choices=SKIPS, required=True)


def pytest_runtest_setup(item):
    for part, reason in SKIPS[item.config.getoption("--sanitizer")].items():
        if part in item.nodeid:
            pytest.skip(f"under a sanitizer: {reason}")
