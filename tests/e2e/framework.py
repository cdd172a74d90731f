"""Finds devices as PyTorch and vLLM do, for the programs that the placement tests run."""

import ctypes
import os


def load_runtime():
    ctypes.CDLL(os.environ["FAKE_RUNTIME"])


def nvml():
    library = ctypes.CDLL("libnvidia-ml.so.1")
    assert library.nvmlInit() == 0
    return library


def nvml_uuid(index):
    handle, text = ctypes.c_void_p(), ctypes.create_string_buffer(96)
    assert nvml().nvmlDeviceGetHandleByIndex_v2(index, ctypes.byref(handle)) == 0
    assert nvml().nvmlDeviceGetUUID(handle, text, 96) == 0
    return text.value.decode()


def listed():
    return os.environ.get("CUDA_VISIBLE_DEVICES", "0,1,2,3,4,5,6,7").split(",")


def device_count():
    count = ctypes.c_int()
    if nvml().nvmlDeviceGetCount_v2(ctypes.byref(count)) != 0:
        return len(start_cuda())
    known = {str(i) for i in range(count.value)} | {nvml_uuid(i) for i in range(count.value)}
    return next((i for i, entry in enumerate(listed()) if entry not in known), len(listed()))


def device_through_nvml(device):
    return int(nvml_uuid(int(listed()[device]))[4:6], 16) - 0x51


def init_result():
    return ctypes.CDLL("libcuda.so.1").cuInit(0)


def start_cuda():
    """The indices of the GPUs that CUDA shows."""
    cuda = ctypes.CDLL("libcuda.so.1")
    if error := cuda.cuInit(0):
        raise RuntimeError(f"cuInit returned {error}")
    count, uuid, gpus = ctypes.c_int(), ctypes.create_string_buffer(16), []
    cuda.cuDeviceGetCount(ctypes.byref(count))
    for device in range(count.value):
        cuda.cuDeviceGetUuid_v2(uuid, device)
        gpus.append(uuid.raw[0] - 0x51)
    return gpus


def work(results, all_started):
    results.put(start_cuda()[0])
    all_started.wait(30)
