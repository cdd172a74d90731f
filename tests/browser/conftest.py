import pytest
from harness import Rig


@pytest.fixture
def rig():
    with Rig(gpu=False) as made:
        yield made
