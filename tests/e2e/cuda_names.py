"""CUDA's result codes, and the forms of work that cuda_client can submit."""

INVALID_VALUE = 1
OUT_OF_MEMORY = 2
NOT_INITIALIZED = 3
DEINITIALIZED = 4
INVALID_CONTEXT = 201
ALREADY_REGISTERED = 712
NOT_SUPPORTED = 801
CAPTURE_UNSUPPORTED = 900
CAPTURE_INVALIDATED = 901
CAPTURE_MERGE = 902
CAPTURE_UNMATCHED = 903
CAPTURE_UNJOINED = 904
CAPTURE_ISOLATION = 905
CAPTURE_IMPLICIT = 906
CAPTURED_EVENT = 907
CAPTURE_WRONG_THREAD = 908

CAPTURE_MODES = ["global", "thread_local", "relaxed"]
STREAMS = ["default", "legacy", "per_thread", "side", "blocking"]
LAUNCH_FORMS = ["kernel", "ex", "cooperative"]
# Each with a stream that it takes. A real driver may refuse these.
DEPRECATED_LAUNCHES = [
    {"form": "multi_device", "stream": "side"},
    {"form": "grid_async", "stream": "side"},
    {"form": "grid", "stream": "legacy"},
    {"form": "launch", "stream": "legacy"},
]
SYNC_KINDS = ["stream", "context", "event", "poll_event", "poll_stream", "copy", "callback"]
FILL_FORMS = ["d8", "d16", "d32", "2d"]


def device_copy_forms(driver_version, asynchronous):
    batches = {"batch": 12080, "batch_v2": 13000} if asynchronous else {}
    return ["dtod", "generic", "2d", *(form for form, since in batches.items() if driver_version >= since)]
