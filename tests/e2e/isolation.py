"""Command prefixes that run a process as another user, or in namespaces of its own."""

import shutil
import subprocess

import pytest

UNSHARE = ["unshare", "--user", "--map-root-user", "--pid", "--fork", "--mount-proc", "--ipc"]
NOBODY = 65534
AS_NOBODY = ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"]


def need(prefix):
    if not shutil.which(prefix[0]) or subprocess.run([*prefix, "true"], capture_output=True).returncode != 0:
        pytest.skip(f"{prefix[0]} needs privileges that this user lacks")
    return prefix


def container(*steps, unshare=UNSHARE):
    prefix = [*unshare, "sh", "-c", " && ".join([*steps, 'exec "$@"']), "sh"]
    if subprocess.run([*prefix, "true"], capture_output=True, timeout=30, check=False).returncode != 0:
        pytest.skip("this machine does not allow such namespaces")
    return prefix
