"""Python programs that call the driver themselves, for what the scriptable client cannot do."""

from pathlib import Path

KERNELS = Path(__file__).parents[1] / "apps" / "kernels.ptx"

# Defines `cuda` and `libc`; start(), which makes a context; and launch(), for one kernel that does nothing.
PRELUDE = f"""
import ctypes as c, os, signal, sys, threading, time
cuda, libc = c.CDLL("libcuda.so.1"), c.CDLL(None)
context, module, kernel, zero = c.c_void_p(), c.c_void_p(), c.c_void_p(), c.c_uint64()
arguments = (c.c_void_p * 3)(*[c.addressof(zero)] * 3)

def start():
    assert not (
        cuda.cuInit(0)
        or cuda.cuDevicePrimaryCtxRetain(c.byref(context), 0)
        or cuda.cuCtxSetCurrent(context)
        or cuda.cuModuleLoadData(c.byref(module), open({str(KERNELS)!r}, "rb").read())
        or cuda.cuModuleGetFunction(c.byref(kernel), module, b"spin")
    )

def launch(stream=None):
    assert cuda.cuLaunchKernel(kernel, 1, 1, 1, 1, 1, 1, 0, stream, arguments, None) == 0
"""
