#pragma once

/// Launches five kernels, waits for them, and prints `phase` with the number that ran.
void run_workload(const char* phase);
