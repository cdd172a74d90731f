"""Small C libraries for a test's program to load."""

import subprocess

from harness import BUILD


def build_plugin(folder, source, *flags):
    """Compiles `source` into plugin.so, and gives its path. The flags may name the simulated libraries."""
    (folder / "plugin.c").write_text(source)
    command = ["cc", "-shared", "-fPIC", "plugin.c", f"-L{BUILD}/sim", *flags, "-o", "plugin.so"]
    subprocess.run(command, cwd=folder, check=True)
    return str(folder / "plugin.so")
