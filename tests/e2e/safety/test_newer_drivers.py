"""Driver functions that came after CUDA 13.0, that are newer than Deft, or that a driver lacks."""

import subprocess
import sys
from pathlib import Path

import pytest
from harness import BUILD, LIBDEFT, TIMEOUT, checksum_of
from plugins import build_plugin
from stage import counters

SCRIPT = Path(__file__).parents[3] / "scripts" / "unclassified_functions.py"
NEWEST = {"SIMCUDA_VERSION": "13050"}
ROUTES = pytest.mark.parametrize("route", ["import", "dlsym", "proc"])


@pytest.fixture(scope="module")
def mode():
    return "gate"


@pytest.mark.sim_only
@ROUTES
@pytest.mark.parametrize("per_thread", [False, True])
def test_the_newer_copies_arrive_and_are_counted(stage, route, per_thread):
    client = stage.start(route=route, per_thread=per_thread, env=NEWEST)
    for value, form in enumerate(["attributes", "attributes_3d", "fabric"], 1):
        client.do("set_input", value=value)
        for step in ("htod", form, "dtoh"):
            client.do("copy", form=step, stream="side", asynchronous=True)
        client.do("sync", stream="side")
        assert client.do("get_output")["values"] == [value]
    assert counters(client) == {"copies": 9}


@pytest.mark.sim_only
@ROUTES
def test_a_recapture_gets_nothing_of_defts(stage, route):
    client = stage.start(route=route, env=NEWEST)
    client.do("large_buffers", bytes=20 << 20)
    client.do("build_graph", graph="old")
    client.do("begin_capture", stream="side", form="recapture", graph="old")
    client.do("large_copy", stream="side")
    client.do("launch", stream="side")
    assert client.do("end_capture", stream="side")["nodes"] == {"copy": 1, "kernel": 1}
    assert counters(client) == {}


@pytest.mark.sim_only
def test_a_capture_into_a_graphics_api_ends_scheduling_with_a_warning(stage):
    client = stage.start(env=NEWEST)
    client.do("begin_capture", stream="side", form="graphics")
    with stage.urgent_work():
        client.do("launch", stream="side", sync_every=1)
    assert client.stderr().count("graphics API") == 1


def imported(symbol):
    return f"int {symbol}(void*, void*, int); int disable(void* e, void* n) {{ return {symbol}(e, n, 0); }}"


LOOKED_UP = """#include <dlfcn.h>
int disable(void* e, void* n) {
    void* driver = dlopen("libcuda.so.1", RTLD_NOW);
    return ((int (*)(void*, void*, int))dlsym(driver, "cuGraphNodeSwitch_v99"))(e, n, 0);
}"""
ASKED_FOR = """int cuGetProcAddress(const char*, void*, int, long), (*update)(void*, void*, int);
int disable(void* e, void* n) {
    cuGetProcAddress("cuGraphNodeSwitch", &update, 99000, 0);
    return update(e, n, 0);
}"""


@pytest.mark.sim_only
@pytest.mark.parametrize(
    ("source", "loading", "keeps_gates"),
    [
        (imported("cuGraphNodeSetEnabled"), {}, True),
        (imported("cuGraphNodeSetEnabled"), {"deep_bind": True}, False),
        (imported("cuGraphNodeSwitch_v99"), {}, False),
        (imported("cuGraphNodeSwitch_v99"), {"unload": True}, False),
        (LOOKED_UP, {}, False),
        (ASKED_FOR, {}, False),
    ],
    ids=["known", "deep binding", "imported", "unloaded again", "dlsym", "cuGetProcAddress"],
)
def test_no_update_leaves_a_stale_copy_of_a_graph_running(stage, tmp_path, source, loading, keeps_gates):
    client = stage.start(env={"SIMCUDA_VERSION": "99000"})
    client.do("build_graph", nodes=[{"token": 1}, {"token": 2}])
    client.do("launch_graph", sync=True)
    plugin = build_plugin(tmp_path, source, "-l:libcuda.so.1")
    client.do("disable_node_in_plugin", plugin=plugin, path=[0], **loading)
    client.do("launch_graph", sync=True)
    assert client.checksum() == checksum_of([1, 2, 2])
    assert client.status()["gated_graph_launches"] == (2 if keeps_gates else 1)


@pytest.mark.sim_only
@pytest.mark.parametrize("flags", [[], ["-Wl,-z,now"], ["-Wl,-z,norelro"]], ids=["lazy", "now", "writable"])
def test_a_weak_import_is_null_exactly_if_the_driver_lacks_the_function(rig, tmp_path, flags):
    source = """__attribute__((weak)) int cuInit(), cuMemcpy3DPeer(), cuTexRefCreate();
    void* const in_table = cuTexRefCreate;
    void* const* volatile table = &in_table;
    int found(void) { return 1000 * !!cuInit + 100 * !!cuMemcpy3DPeer + 10 * !!cuTexRefCreate + !!*table; }"""
    plugin = build_plugin(tmp_path, source, "-Wl,--no-as-needed", "-l:libcuda.so.1", *flags)
    command = [sys.executable, "-c", f"import ctypes; print(ctypes.CDLL({plugin!r}).found())"]
    for preload in ("", str(LIBDEFT)):
        environment = rig.env | {"LD_PRELOAD": preload}
        assert subprocess.check_output(command, env=environment, timeout=TIMEOUT) == b"1000\n"


def test_dlopen_still_searches_the_run_path_of_its_caller(rig, tmp_path):
    (tmp_path / "private").mkdir()
    Path(build_plugin(tmp_path / "private", "int x;")).rename(tmp_path / "private" / "libprivate.so")
    source = '#include <dlfcn.h>\nint found(void) { return dlopen("libprivate.so", RTLD_NOW) != 0; }'
    plugin = build_plugin(tmp_path, source, "-Wl,-rpath,$ORIGIN/private")
    command = [sys.executable, "-c", f"import ctypes; print(ctypes.CDLL({plugin!r}).found())"]
    environment = rig.env | {"LD_PRELOAD": str(LIBDEFT)}
    assert subprocess.check_output(command, env=environment, timeout=TIMEOUT) == b"1\n"


def unclassified(folder):
    done = subprocess.run([sys.executable, SCRIPT, folder], capture_output=True, text=True, check=False)
    return done.returncode, done.stdout.split()


def test_each_function_of_the_headers_is_classified_and_a_new_one_is_listed(tmp_path):
    headers = Path((BUILD / "cuda_include_dir.txt").read_text().strip())
    assert unclassified(headers) == (0, [])
    (tmp_path / "cudaTypedefs.h").write_text(
        (headers / "cudaTypedefs.h").read_text()
        + "typedef CUresult (CUDAAPI *PFN_cuLaunchKernel_v14000_ptsz)(CUstream hStream);\n"
        + "typedef CUresult(CUDAAPI *PFN_cuGraphExecSwap_v13060)(CUgraphExec hGraphExec);\n"
    )
    assert unclassified(tmp_path) == (1, ["cuGraphExecSwap:13060", "cuLaunchKernel:14000"])
