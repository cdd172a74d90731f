"""Counts a section's launches without Deft's help, from CUPTI's records of the whole process."""

import json
import tempfile
import time
from collections import Counter
from pathlib import Path

# A profiler drops kernels whose GPU time stamps seem to lie outside its window.
MARGIN_SECONDS = 0.1


def _tally(kernels, graph_calls, graph_work):
    """Kernels are (name, correlation id). Those of a graph share the id of its launch.

    Profilers differ in whether they record that call, or mark the graph's work on the GPU, or both.
    """
    in_graphs = graph_calls | graph_work
    names = Counter(name[:80] for name, correlation in kernels if correlation not in in_graphs)
    return {"kernels": names.total(), "graphs": len(graph_calls or graph_work), "kernel_names": dict(names)}


def tally_torch_trace(events):
    kernels, graph_calls, graph_work = [], set(), set()
    for event in events:
        category, arguments = event.get("cat"), event.get("args", {})
        if category == "kernel":
            kernels.append((event["name"], arguments["correlation"]))
            if arguments.get("graph id"):
                graph_work.add(arguments["correlation"])
        elif category in ("cuda_runtime", "cuda_driver") and "GraphLaunch" in event["name"]:
            graph_calls.add(arguments["correlation"])
    return _tally(kernels, graph_calls, graph_work)


def _torch_trace(section, *activities):
    import torch

    kinds = [getattr(torch.profiler.ProfilerActivity, name) for name in activities]
    with torch.profiler.profile(activities=kinds) as profiler:
        time.sleep(MARGIN_SECONDS)
        section()
        torch.cuda.synchronize()
        time.sleep(MARGIN_SECONDS)
    with tempfile.TemporaryDirectory() as folder:
        trace = Path(folder, "trace.json")
        profiler.export_chrome_trace(str(trace))
        return profiler, json.loads(trace.read_text(errors="replace"), strict=False)["traceEvents"]


def with_torch_profiler(section):
    _, events = _torch_trace(section, "CUDA")
    return tally_torch_trace(events)


def with_operators(section):
    """As people use the profiler: each operator must be charged with the time of its kernels."""
    profiler, events = _torch_trace(section, "CPU", "CUDA")
    times = {row.key: row.device_time_total for row in profiler.key_averages()}
    if missing := [name for name in ("aten::conv2d", "aten::linear") if not times.get(name)]:
        raise RuntimeError(f"the profiler has no GPU time for {missing}")
    return tally_torch_trace(events)


def with_jax_profiler(section):
    import jax

    options = jax.profiler.ProfileOptions()
    options.python_tracer_level = 0
    with tempfile.TemporaryDirectory() as folder:
        with jax.profiler.trace(folder, profiler_options=options):
            time.sleep(MARGIN_SECONDS)
            section()
            time.sleep(MARGIN_SECONDS)
        (trace,) = Path(folder).rglob("*.xplane.pb")
        profile = jax.profiler.ProfileData.from_file(str(trace))
    kernels, graph_calls, graph_work = [], set(), set()
    for plane in profile.planes:
        on_gpu = plane.name.startswith("/device:GPU")
        for event in (event for line in plane.lines for event in line.events):
            stats = dict(event.stats)
            if (correlation := stats.get("correlation_id")) is None:
                continue
            if on_gpu and "kernel_details" in stats:
                kernels.append((event.name, correlation))
            if on_gpu and int(stats.get("cuda_graph_id", 0)):
                graph_work.add(correlation)
            if not on_gpu and "GraphLaunch" in event.name:
                graph_calls.add(correlation)
    return _tally(kernels, graph_calls, graph_work)
