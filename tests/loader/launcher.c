// Runs the workload, then stays until its input closes, so that a test can read its counters.
#include <stdio.h>

#include "tests/loader/workload.h"

int main(void) {
    run_workload("main");
    while (getchar() != EOF) {
    }
    return 0;
}
