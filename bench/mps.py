"""A private daemon of NVIDIA's Multi-Process Service."""

import subprocess
from collections.abc import Mapping
from pathlib import Path

CONTROL = "nvidia-cuda-mps-control"
CONTROL_SECONDS = 15
MOST_CLIENTS = 48
MPS_ERRORS = (OSError, subprocess.SubprocessError)


class MpsDaemon:
    """Every method may raise one of MPS_ERRORS."""

    def __init__(self, folder: Path, environment: Mapping[str, str]) -> None:
        folders = {"CUDA_MPS_PIPE_DIRECTORY": folder / "pipe", "CUDA_MPS_LOG_DIRECTORY": folder / "log"}
        for path in folders.values():
            path.mkdir(parents=True)
        self.variables = {name: str(path) for name, path in folders.items()}
        self._environment = {**environment, **self.variables}
        # The daemon would keep a pipe open for ever.
        subprocess.run(
            [CONTROL, "-d"],
            env=self._environment,
            stdin=subprocess.DEVNULL,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            timeout=CONTROL_SECONDS,
            check=True,
            start_new_session=True,
        )

    def _control(self, command: str) -> str:
        return subprocess.run(
            [CONTROL],
            env=self._environment,
            input=f"{command}\n",
            capture_output=True,
            text=True,
            timeout=CONTROL_SECONDS,
            check=False,
        ).stdout

    def has_server(self) -> bool:
        """A client that cannot reach the daemon runs without MPS and says nothing."""
        return any(word.isdigit() for word in self._control("get_server_list").split())

    def stop(self) -> None:
        self._control("quit")

    def stop_command(self) -> str:
        return f"echo quit | CUDA_MPS_PIPE_DIRECTORY={self.variables['CUDA_MPS_PIPE_DIRECTORY']} {CONTROL}"
