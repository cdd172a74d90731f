"""Each launch runs once and is counted once, whoever else is in the chain and whenever it is made."""

import pytest
from loader_host import BIN

ROUTES = ["import", "dlsym", "proc_address"]


@pytest.mark.parametrize("route", ROUTES)
def test_a_driver_that_looks_up_its_own_symbols_does_not_loop(host, route):
    result = host.count_launches([host.library], LAUNCH_ROUTE=route, SIMCUDA_REENTER_DLSYM="1")
    assert result == (5, ["main ran 5"])


@pytest.mark.parametrize("deft_first", [True, False], ids=["deft_first", "deft_last"])
@pytest.mark.parametrize("chain", ["next", "handle"])
@pytest.mark.parametrize("route", ROUTES)
def test_another_interposer_sees_what_it_would_without_deft(host, route, chain, deft_first):
    other = BIN / f"libloader_chain_by_{chain}.so"
    _, plain = host.count_launches([other], LAUNCH_ROUTE=route)
    assert plain == ["main ran 5", f"interposer saw {5 if route == 'import' else 0}"]

    preloads = [host.library, other] if deft_first else [other, host.library]
    assert host.count_launches(preloads, LAUNCH_ROUTE=route) == (5, plain)


@pytest.mark.parametrize("route", ["import", "dlsym"])
def test_a_later_interposer_that_hooks_dlsym_still_works(host, route):
    preloads = [host.library, BIN / "libloader_chain_by_dlsym.so"]
    assert host.count_launches(preloads, LAUNCH_ROUTE=route) == (5, ["main ran 5", "interposer saw 5"])


@pytest.mark.parametrize("route", ["import", "dlsym"])
def test_an_earlier_interposer_that_hooks_dlsym_still_works(host, route):
    # It may go straight to the driver, so Deft need not see the launches.
    launches, output = host.count_launches(
        [BIN / "libloader_chain_by_dlsym.so", host.library], LAUNCH_ROUTE=route
    )
    assert output == ["main ran 5", "interposer saw 5"]
    assert launches in (0, 5)


@pytest.mark.parametrize("route", ROUTES)
def test_hooks_work_before_the_librarys_constructors(host, route):
    result = host.count_launches([host.library], LAUNCH_ROUTE=route, LAUNCH_EARLY="1")
    assert result == (10, ["constructor ran 5", "main ran 5"])


@pytest.mark.parametrize("route", ROUTES)
def test_hooks_work_after_the_librarys_destructors(host, route):
    result = host.count_launches([host.library], LAUNCH_ROUTE=route, LAUNCH_LATE="1")
    assert result == (5, ["main ran 5", "destructor ran 5"])
