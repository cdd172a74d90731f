import pytest
from harness import DEFT, Rig


@pytest.fixture
def rig():
    """A simulated GPU and a private table, with `deft` on the PATH."""
    with Rig(gpu=False) as made:
        made.env["PATH"] = f"{DEFT.parent}:{made.env['PATH']}"
        yield made
