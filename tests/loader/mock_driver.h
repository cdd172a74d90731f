#pragma once

#ifdef __cplusplus
extern "C" {
#endif

/// If set, the mock's cuLaunchKernel calls it.
extern void (*mock_during_launch)(void);

#ifdef __cplusplus
}
#endif
