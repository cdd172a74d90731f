"""The dlsym hook changes the driver's hooked entry points, and nothing else."""

import subprocess

import pytest
from loader_host import BIN, LAUNCHER, MOCK_DRIVER, MOCK_LAUNCH_RESULT, lookup

CALLERS = ["program", "first", "old", "second", "plugin"]


@pytest.mark.parametrize(
    ("caller", "expected"),
    [
        ("program", "libloader_first.so"),
        ("first", "libloader_old.so"),
        ("old", "libloader_second.so"),
        ("second", "null"),
        ("plugin", "libloader_dependency.so"),
    ],
)
def test_rtld_next_starts_after_the_caller_every_time(host, caller, expected):
    assert host.unchanged(lookup(*[f"find {caller} next in_every_module"] * 3)) == [expected] * 3


@pytest.mark.parametrize("caller", CALLERS)
def test_rtld_default_includes_a_plugins_private_libraries_only_for_the_plugin(host, caller):
    steps = lookup("find plugin default in_every_module", f"find {caller} default find_from_dependency")
    private = "libloader_dependency.so" if caller == "plugin" else "null"
    assert host.unchanged(steps) == ["loader_lookup", private]


@pytest.mark.parametrize("caller", CALLERS)
def test_repeated_lookups_of_a_hooked_name_all_give_the_hook(host, caller):
    steps = lookup(*[f"find {caller} libcuda.so.1 cuLaunchKernel launch"] * 3)
    plain, preloaded = host.both(steps, MOCK_DRIVER)
    assert plain == ["libcuda.so.1", MOCK_LAUNCH_RESULT] * 3
    assert preloaded == [host.library.name, MOCK_LAUNCH_RESULT] * 3


@pytest.mark.skipif(bool(LAUNCHER), reason="glibc has one version before 2.34")
def test_the_callers_really_use_two_versions_of_dlsym():
    def version_in(file):
        symbols = subprocess.check_output(["nm", "--dynamic", BIN / file], text=True).split()
        return next(symbol for symbol in symbols if symbol.startswith("dlsym@"))

    assert version_in("libloader_old.so") != version_in("libloader_first.so")


@pytest.mark.parametrize("name", ["cuLaunchKern", "cuLaunchKernel_private", "cuLaunchKernelExtra"])
def test_a_name_that_resembles_a_hook_is_left_alone(host, name):
    steps = lookup(f"find program libcuda.so.1 {name}", "load libcuda.so.1", f"find program default {name}")
    assert host.unchanged(steps, MOCK_DRIVER) == ["libcuda.so.1"] * 2


@pytest.mark.parametrize("driver", ["", "load libcuda.so.1"])
def test_the_handle_decides_whose_symbol_is_found(host, driver):
    steps = lookup(
        driver,
        "find program libloader_impostor.so cuLaunchKernel",
        "find program libloader_first.so cuLaunchKernel",
    )
    assert host.unchanged(steps, MOCK_DRIVER) == ["libloader_impostor.so", "null"]


def test_a_hooked_name_that_the_driver_lacks_is_not_invented(host):
    steps = lookup("find program libcuda.so.1 cuGraphLaunch error")
    found, error = host.unchanged(steps, MOCK_DRIVER)
    assert found == "null"
    assert error.endswith("undefined symbol: cuGraphLaunch")


@pytest.mark.parametrize("scope", ["default", "next", "program"])
def test_a_privately_loaded_driver_stays_out_of_the_global_scope(host, scope):
    steps = lookup("find program libcuda.so.1 cuLaunchKern", f"find program {scope} cuLaunchKernel")
    assert host.unchanged(steps, MOCK_DRIVER) == ["libcuda.so.1", "null"]


@pytest.mark.parametrize("scope", ["default", "next", "program"])
def test_a_globally_loaded_driver_is_reached_from_the_global_scope(host, scope):
    steps = lookup("load libcuda.so.1", f"find program {scope} cuLaunchKernel error launch")
    plain, preloaded = host.both(steps, MOCK_DRIVER)
    assert plain == ["libcuda.so.1", "none", MOCK_LAUNCH_RESULT]
    assert preloaded == [host.library.name, "none", MOCK_LAUNCH_RESULT]


@pytest.mark.parametrize("scope", ["default", "next", "libloader_cuda_plugin.so"])
def test_a_plugin_reaches_the_driver_that_only_it_links(host, scope):
    steps = lookup(f"find cuda_plugin {scope} cuLaunchKernel error launch")
    plain, preloaded = host.both(steps, MOCK_DRIVER)
    assert plain == ["libcuda.so.1", "none", MOCK_LAUNCH_RESULT]
    # RTLD_NEXT starts after the plugin, and so after Deft.
    assert preloaded == (plain if scope == "next" else [host.library.name, *plain[1:]])


@pytest.mark.parametrize("before", ["", "fail"])
@pytest.mark.parametrize("target", ["default puts", "next puts", "libcuda.so.1 cuLaunchKernel"])
def test_a_successful_lookup_leaves_no_error(host, before, target):
    for output in host.both(lookup(before, f"find program {target} error"), MOCK_DRIVER):
        assert output[0] != "null"
        assert output[1] == "none"


@pytest.mark.parametrize("scope", ["default", "next", "program", "libloader_first.so"])
@pytest.mark.parametrize("name", ["no_such_symbol", "cuLaunchKernel"])
def test_a_failed_lookup_reports_its_error_once(host, scope, name):
    for found, error, next_error in host.both(lookup(f"find program {scope} {name} error error")):
        assert (found, next_error) == ("null", "none")
        assert f"undefined symbol: {name}" in error


def test_the_error_of_an_unhooked_lookup_names_the_real_caller(host):
    _, error = host.unchanged(lookup("find first next no_such_symbol error"))
    assert "libloader_first.so" in error


@pytest.mark.parametrize("library", ["libcuda.so.1", "libloader_impostor.so"])
def test_an_export_survives_the_reloading_of_the_library_behind_it(host, library):
    use = f"load {library} find program program cuLaunchKernel launch"
    for output in host.both(lookup(use, "unload", use), MOCK_DRIVER):
        assert output[1::2] == [MOCK_LAUNCH_RESULT] * 2


def test_calling_a_hook_leaves_no_error(host):
    steps = lookup("find program libcuda.so.1 cuLaunchKernel launch error")
    assert [output[-1] for output in host.both(steps, MOCK_DRIVER)] == ["none", "none"]


def test_the_driver_may_call_dlsym_while_loading_and_inside_a_call(host):
    steps = lookup("find program libcuda.so.1 cuLaunchKernel launch launch")
    _, preloaded = host.both(steps, MOCK_DRIVER, MOCK_REENTERS="1")
    assert preloaded == [host.library.name, MOCK_LAUNCH_RESULT, MOCK_LAUNCH_RESULT]
