"""Kernels of a set duration, and copies, through the driver API: quick to start, and simulable."""

import ctypes
import time
import weakref
from collections.abc import Callable
from functools import cached_property, partial
from pathlib import Path

from . import Step, Workload

KERNELS = Path(__file__).resolve().parents[2] / "tests/apps/kernels.ptx"
STREAM_NON_BLOCKING = 1
INPUT_BYTES = 3 * 224 * 224 * 4  # An image in fp32.
RESULT_BYTES = 4096

Submit = Callable[[], None]


class Runtime:
    def __init__(self, side_stream: bool) -> None:
        self._driver = ctypes.CDLL("libcuda.so.1")
        self._side_stream = side_stream
        self._stream = ctypes.c_void_p()
        self._allocations: list[
            tuple[str, ctypes.c_void_p]
        ] = []  # Of the step being built, with how to free them.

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
        _ = self._kernel  # Makes the context.
        self._allocations = []
        submit = getattr(self, f"_{workload.builder}")(**workload.arguments)

        def step() -> None:
            submit()
            self._call("cuStreamSynchronize", self._stream)

        for free, address in self._allocations:
            weakref.finalize(step, self._call, free, address)
        return step

    def _device_memory(self, size: int) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        self._call("cuMemAlloc_v2", ctypes.byref(address), ctypes.c_size_t(size))
        self._allocations.append(("cuMemFree_v2", address))
        return address

    def _pinned_memory(self, size: int) -> ctypes.c_void_p:
        address = ctypes.c_void_p()
        self._call("cuMemHostAlloc", ctypes.byref(address), ctypes.c_size_t(size), 0)
        self._allocations.append(("cuMemFreeHost", address))
        return address

    def _copy(self, direction: str, target: object, source: object, size: int) -> Submit:
        name = f"cuMemcpy{direction}Async_v2"
        return partial(self._call, name, target, source, ctypes.c_size_t(size), self._stream)

    def _upload(self, size: int, pinned: bool) -> Submit:
        # Pages that were never written are all one page of zeros, which is quicker to read.
        source = self._pinned_memory(size) if pinned else b"\1" * size
        return self._copy("HtoD", self._device_memory(size), source, size)

    def _download(self, size: int) -> Submit:
        return self._copy("DtoH", self._pinned_memory(size), self._device_memory(size), size)

    def _device_copy(self, size: int) -> Submit:
        return self._copy("DtoD", self._device_memory(size), self._device_memory(size), size)

    def _spin(self, kernels: int, microseconds: int, stream: ctypes.c_void_p | None = None) -> Submit:
        kernel, stream = self._kernel, stream or self._stream
        values = [ctypes.c_uint64(value) for value in (microseconds, 0, 0)]
        parameters = (ctypes.POINTER(ctypes.c_uint64) * len(values))(*map(ctypes.pointer, values))

        def submit() -> None:
            for _ in range(kernels):
                self._call("cuLaunchKernel", kernel, 1, 1, 1, 1, 1, 1, 0, stream, parameters, None)

        return submit

    def _paced(self, kernels: int, microseconds: int, host_microseconds: int) -> Submit:
        """Bound by the host, as an eager model is."""
        launch = self._spin(1, microseconds)

        def submit() -> None:
            for _ in range(kernels):
                time.sleep(host_microseconds / 1e6)
                launch()

        return submit

    def _graph(self, kernels: int, microseconds: int) -> Submit:
        stream, graph, executable = ctypes.c_void_p(), ctypes.c_void_p(), ctypes.c_void_p()
        self._call("cuStreamCreate", ctypes.byref(stream), STREAM_NON_BLOCKING)
        self._call("cuStreamBeginCapture_v2", stream, 0)
        self._spin(kernels, microseconds, stream)()
        self._call("cuStreamEndCapture", stream, ctypes.byref(graph))
        self._call("cuGraphInstantiateWithFlags", ctypes.byref(executable), graph, ctypes.c_uint64(0))
        return partial(self._call, "cuGraphLaunch", executable, self._stream)

    def _transfers(self, kernels: int, microseconds: int) -> Submit:
        stages = (
            self._upload(INPUT_BYTES, True),
            self._spin(kernels, microseconds),
            self._download(RESULT_BYTES),
        )

        def submit() -> None:
            for stage in stages:
                stage()

        return submit

    def profile(self, workload: Workload, step: Step, count: int) -> float:
        """These kernels take the time that they are told to."""
        for _ in range(count):
            step()
        if workload.builder == "paced":
            return count * workload.arguments["kernels"] * workload.arguments["microseconds"] / 1e6
        return count * workload.nominal_seconds

    def trim(self) -> None:
        """Nothing is cached."""

    def describe(self) -> dict[str, str]:
        name = ctypes.create_string_buffer(256)
        self._call("cuDeviceGetName", name, len(name), self._device)
        return {"gpu": name.value.decode(errors="replace")}


if __name__ == "__main__":
    # A probe: it fails unless there is a driver with a GPU.
    print(Runtime(side_stream=False).describe()["gpu"])
