"""An OpenCL program that finds its loader with dlopen and dlsym, as hashcat and darktable do.

Usage: opencl_client.py [LOADER]. Each line of its input is JSON whose `command` is Python code. That runs
among this file's names, and the answer's `value` is that of its last expression.
"""

import ast
import ctypes
import json
import sys
import threading
import time
from ctypes import byref, c_char_p, c_int, c_size_t, c_uint, c_uint64, c_void_p

OUT_OF_ORDER, PROFILING = 1, 2
READ_WRITE, READ_ONLY, USE_HOST_PTR, COPY_HOST_PTR = 1, 4, 8, 32
SOURCE = b"""
kernel void fold(global ulong* state, ulong token, uint rounds) {
    uint noise = token;
    for (uint i = 0; i < rounds; ++i) noise = (noise ^ noise >> 7) * 69069 + 1;
    if (get_global_id(0) == 0) { state[1] = state[1] * 31 + token; state[0] += 1; }
    if (noise == token && rounds != 0) state[3] = noise;
}
kernel void block(global volatile ulong* state) { while (state[2] == 0) {} }
"""

cl = ctypes.CDLL(sys.argv[1] if len(sys.argv) > 1 else "libOpenCL.so.1")


def call(name, *arguments):
    if error := getattr(cl, name)(*arguments):
        raise RuntimeError(f"{name} returned {error}")


def try_to_make(name, *arguments):
    """The handle or None, and the error."""
    function, error = getattr(cl, name), c_int()
    function.restype = c_void_p
    handle = function(*arguments, byref(error))
    return c_void_p(handle) if handle else None, error.value


def make(name, *arguments):
    handle, error = try_to_make(name, *arguments)
    assert handle, f"{name} returned {error}"
    return handle


def ask(name, handle, what):
    """The error, and the answer as words."""
    words, size = (c_uint64 * 16)(), c_size_t()
    error = getattr(cl, name)(handle, what, c_size_t(128), words, byref(size))
    return error, words[: (size.value + 7) // 8]


def find_devices():
    platform, found, count = c_void_p(), (c_void_p * 16)(), c_uint()
    call("clGetPlatformIDs", 1, byref(platform), None)
    call("clGetDeviceIDs", platform, c_uint64(0xFFFFFFFF), 16, found, byref(count))
    return [c_void_p(each) for each in found[: count.value]]


devices = find_devices()
context = make("clCreateContext", None, len(devices), (c_void_p * len(devices))(*devices), None, None)
programs = []
states = []  # Kernels may write to one long after its Queue has gone.


def new_kernel(name):
    if not programs:
        programs.append(make("clCreateProgramWithSource", context, 1, byref(c_char_p(SOURCE)), None))
        call("clBuildProgram", programs[0], 0, None, b"", None, None)
    return make("clCreateKernel", programs[0], name)


def allocate(size, flags=READ_WRITE, host=None):
    return try_to_make("clCreateBuffer", context, c_uint64(flags), c_size_t(size), host)


def user_event():
    return make("clCreateUserEvent", context)


def wait_list(events):
    return len(events), (c_void_p * len(events))(*events) if events else None


class Queue:
    """With a state of its own, which a CPU device keeps in the host's memory: see `completed`."""

    def __init__(self, device=0, flags=0):
        self.handle = make("clCreateCommandQueue", context, devices[device], c_uint64(flags))
        self.state = (c_uint64 * 4)()
        states.append(self.state)
        self.buffer, _ = allocate(32, READ_WRITE | USE_HOST_PTR, self.state)
        self.kernels, self.tokens = {}, 0

    def enqueue(self, name, *scalars, after=(), event=None, width=1):
        kernel = self.kernels.get(name) or self.kernels.setdefault(name, new_kernel(name))
        for index, value in enumerate([self.buffer, *scalars]):
            call("clSetKernelArg", kernel, index, c_size_t(ctypes.sizeof(value)), byref(value))
        size = byref(c_size_t(width))
        call("clEnqueueNDRangeKernel", self.handle, kernel, 1, None, size, None, *wait_list(after), event)

    def launch(self, count=1, rounds=0, after=(), width=1):
        """The first waits for `after`. Gives the event of the last."""
        event = c_void_p()
        for index in range(count):
            self.tokens += 1
            given = {
                "after": after if index == 0 else (),
                "event": byref(event) if index == count - 1 else None,
            }
            self.enqueue(b"fold", c_uint64(self.tokens), c_uint(rounds), width=width, **given)
        return event

    def block(self):
        """Launches a kernel that runs until release()."""
        self.state[2] = 0
        self.enqueue(b"block")
        call("clFlush", self.handle)

    def release(self):
        self.state[2] = 1

    def completed(self):
        """With no OpenCL call."""
        return self.state[0]

    def read(self, after=()):
        """The count of finished launches and their checksum, by a blocking read."""
        words = (c_uint64 * 2)()
        span = c_size_t(0), c_size_t(16)
        call("clEnqueueReadBuffer", self.handle, self.buffer, 1, *span, words, *wait_list(after), None)
        return list(words)

    def finish(self):
        call("clFinish", self.handle)

    def time_request(self, count, rounds, width=1):
        start = time.perf_counter()
        call("clReleaseEvent", self.launch(count, rounds, width=width))
        self.finish()
        return time.perf_counter() - start


def in_thread(action):
    thread = threading.Thread(target=action, daemon=True)
    thread.start()
    return thread


def evaluate(code):
    *statements, last = ast.parse(code).body
    is_value = isinstance(last, ast.Expr)
    exec(
        compile(ast.Module(statements if is_value else [*statements, last], []), "command", "exec"), globals()
    )
    return eval(compile(ast.Expression(last.value), "command", "eval"), globals()) if is_value else None


for line in sys.stdin:
    print(json.dumps({"value": evaluate(json.loads(line)["command"])}, default=repr), flush=True)
