#!/usr/bin/env python3
"""Lists the driver functions in CUDA's headers that Deft has neither hooked nor judged to need no hook.

Run it on the headers of each new CUDA release. Give each function that it lists a row in
interpose/routing/hook_list.hpp if it submits work, begins a capture, allocates or shares device memory, takes
a handle of virtual memory or changes an executable graph, and a row in NEEDS_NO_HOOK below otherwise. If a
checkpoint cannot hold what the function makes, also add it to interpose/parking/obstacles.hpp.
"""

import argparse
import re
import sys
from pathlib import Path

HOOK_LIST = Path(__file__).resolve().parents[1] / "interpose/routing/hook_list.hpp"

# The hook list was first drawn up from all functions of this release.
REVIEWED_UP_TO = 13000

# Later functions, with the versions that cudaTypedefs.h gives them.
NEEDS_NO_HOOK = {
    "only answers a question": """
        cuDevSmResourceSplit:13010 cuDeviceGetCliqueCount:13040 cuDeviceGetCliqueInfo:13040
        cuDeviceGetFabricClusterUuid:13040 cuFuncGetParamCount:13020 cuGraphExecGetId:13010 cuGraphGetId:13010
        cuGraphNodeGetContainingGraph:13010 cuGraphNodeGetLocalId:13010 cuGraphNodeGetParams:13020
        cuGraphNodeGetToolsId:13010 cuKernelGetParamCount:13020 cuMemGetLocationInfo:13040
        cuStreamGetDevResource:13010""",
    "edits a graph, which Deft reads only when it is instantiated": """
        cuGraphAddNode:13040 cuGraphNodeSetParams:13040""",
    "runs or changes something on the host only": """
        cuCoredumpDeregisterCompleteCallback:13020 cuCoredumpDeregisterStartCallback:13020
        cuCoredumpRegisterCompleteCallback:13020 cuCoredumpRegisterStartCallback:13020 cuLaunchHostFunc:13010
        cuTensorMapSetAllocationClass:13050""",
    "binds no memory itself, and is an obstacle to parking": """
        cuLogicalEndpointAddDevice:13030
        cuLogicalEndpointCreate:13030 cuLogicalEndpointDestroy:13030 cuLogicalEndpointExport:13030
        cuLogicalEndpointGetLimits:13030 cuLogicalEndpointIdRelease:13030 cuLogicalEndpointIdReserve:13030
        cuLogicalEndpointImport:13030 cuLogicalEndpointQuery:13030 cuLogicalEndpointUnbind:13030""",
    "ends something after whose beginning Deft has stopped scheduling or parking": """
        cuCheckpointOperationComplete:13040 cuStreamEndCaptureToCig:13010""",
}


def versions_in(text: str, pattern: str) -> set[tuple[str, int]]:
    return {(name, int(version)) for name, version in re.findall(pattern, text)}


def unclassified(typedefs: str) -> list[tuple[str, int]]:
    declared = versions_in(typedefs, r"\bPFN_(cu\w+?)_v(\d+)(?:_pt[ds][sz])?\s*\)")
    hooked = versions_in(HOOK_LIST.read_text(), r"(?:ONE|BOTH)\((cu\w+), \w*, (\d+)")
    judged = versions_in(" ".join(NEEDS_NO_HOOK.values()), r"(cu\w+):(\d+)")
    return sorted(function for function in declared - hooked - judged if function[1] > REVIEWED_UP_TO)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("include_dir", type=Path, help="the folder that has cudaTypedefs.h")
    header = parser.parse_args().include_dir / "cudaTypedefs.h"
    if not header.is_file():
        parser.error(f"{header} does not exist; name the include folder of a CUDA toolkit")
    functions = unclassified(header.read_text(errors="replace"))
    for name, version in functions:
        print(f"{name}:{version}")
    return 1 if functions else 0


if __name__ == "__main__":
    sys.exit(main())
