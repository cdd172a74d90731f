"""Arguments, results and unwinding all get through Deft's assembly."""

import pytest
from loader_host import BIN, MOCK_DRIVER, MOCK_LAUNCH_RESULT, lookup


@pytest.mark.parametrize(
    ("function", "handled"), [("throw_in_launch", ["caught"]), ("exit_thread_in_launch", [])]
)
def test_a_late_loaded_plugin_unwinds_through_a_hook(host, function, handled):
    steps = lookup(f"find program libloader_cpp_plugin.so {function} launch")
    assert host.unchanged(steps, MOCK_DRIVER) == [
        "libloader_cpp_plugin.so",
        "destructor ran",
        *handled,
        "destructor ran",
        MOCK_LAUNCH_RESULT,
    ]


@pytest.mark.parametrize("park_after", ["never", "1h"])
def test_a_trampoline_forwards_every_argument(host, park_after):
    *calls, owner = host.run(
        [BIN / "loader_wide_call"], [host.library], MOCK_DRIVER, DEFT_PARK_AFTER=park_after
    )
    assert calls == ["1 2 3 4 5 6 7 8 9 10 11 12 13 14 15 -16 0.5 -2.25", MOCK_LAUNCH_RESULT] * 4
    assert owner == ("libcuda.so.1" if park_after == "never" else host.library.name)
