"""Kernels of a set duration, launched through the driver API: small, quick to start, and simulable."""

import ctypes
from functools import cached_property
from pathlib import Path

from . import Step, Workload

KERNELS = Path(__file__).resolve().parents[3] / "tests/apps/kernels.ptx"
STREAM_NON_BLOCKING = 1


class Runtime:
    def __init__(self, side_stream: bool) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._side_stream = side_stream
        self._stream = ctypes.c_void_p()

    def _call(self, name: str, *arguments: object) -> None:
        if result := getattr(self._driver, name)(*arguments):
            raise RuntimeError(f"{name} failed with CUDA error {result}")

    @cached_property
    def _device(self) -> ctypes.c_int:
        device = ctypes.c_int()
        self._call("cuInit", 0)
        self._call("cuDeviceGet", ctypes.byref(device), 0)
        return device

    @cached_property
    def _kernel(self) -> ctypes.c_void_p:
        context, module, kernel = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuDevicePrimaryCtxRetain", ctypes.byref(context), self._device)
        self._call("cuCtxSetCurrent", context)
        self._call("cuModuleLoadData", ctypes.byref(module), KERNELS.read_bytes())
        self._call("cuModuleGetFunction", ctypes.byref(kernel), module, b"spin")
        if self._side_stream:
            self._call("cuStreamCreate", ctypes.byref(self._stream), STREAM_NON_BLOCKING)
        return kernel

    def build(self, workload: Workload) -> Step:
        kernel = self._kernel
        values = [ctypes.c_uint64(value) for value in (workload.arguments["microseconds"], 0, 0)]
        parameters = (ctypes.POINTER(ctypes.c_uint64) * len(values))(*map(ctypes.pointer, values))

        def step() -> None:
            for _ in range(workload.arguments["kernels"]):
                self._call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, self._stream, parameters, None)
            self._call("cuStreamSynchronize", self._stream)

        return step

    def trim(self) -> None:
        """Nothing is cached."""

    def describe(self) -> dict[str, str]:
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), self._device)
        return {"gpu": name.value.decode(errors="replace")}


if __name__ == "__main__":
    # A probe: it fails unless there is a driver with a GPU.
    print(Runtime(side_stream=False).describe()["gpu"])
