"""Runs every notebook under Deft. Add this to the hub's jupyterhub_config.py."""

import subprocess

c = get_config()  # type: ignore[name-defined]  # noqa: F821

# A spawner reads no login profile. With the preload alone, a kernel takes a GPU only once it starts CUDA.
preload = subprocess.check_output(["deft", "run", "--mode", "off", "--", "printenv", "LD_PRELOAD"], text=True)

c.Spawner.environment.update(
    {
        "LD_PRELOAD": preload.strip(),
        "DEFT_MEMORY_LIMIT": "25%",
        # A forgotten notebook hands its memory back, and gets it again when its next cell uses the GPU.
        "DEFT_PARK_AFTER": "30min",
    }
)
