import pytest
from harness import BUILD, LIBDEFT, Rig
from loader_host import Host

LIBRARIES = {"optimised": LIBDEFT, "O0": BUILD / "tests" / "libdeft_O0.so"}


# A dlsym hook that relies on the optimiser for its tail call changes RTLD_NEXT only at -O0.
@pytest.fixture(params=list(LIBRARIES))
def host(request):
    with Rig(gpu=False) as rig:
        yield Host(rig, LIBRARIES[request.param])
