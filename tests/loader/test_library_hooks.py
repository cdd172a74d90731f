"""A hook on a library other than the driver leads to the definition that its caller gets without Deft."""

import pytest
from loader_host import BIN, lookup

HOOKED = "cublasDestroy_v2"


def use(release):
    """Steps that print the release that the library reaches, and how many of its imports are hooked."""
    user = f"libloader_user{release}.so"
    return f"find program {user} use_cublas call find program {user} count_hooks call"


def numbers(output):
    return [int(line) for line in output if line.isdigit()]


@pytest.mark.parametrize("first", ["", "load libcublas.so.12", "load libcublas.so.13"])
def test_two_releases_in_one_process_each_keep_their_callers(host, first):
    plain, preloaded = host.both(lookup(first, use(12), use(13), use(12)))
    assert numbers(plain) == [12, 0, 13, 0, 12, 0]
    assert numbers(preloaded) == [12, 1, 13, 1, 12, 1]


@pytest.mark.parametrize(("first", "hooks"), [("", 1), ("load libcublas.so.13", 0)])
def test_a_lazy_import_is_hooked_only_if_its_definition_is_certain(host, first, hooks):
    assert numbers(host.run(lookup(first, "lazy libloader_user12.so", use(12)), [host.library])) == [
        12,
        hooks,
    ]


def test_a_library_that_the_program_starts_with_is_hooked(host):
    assert numbers(host.run(lookup(use(12)), [host.library, BIN / "libloader_user12.so"])) == [12, 1]


@pytest.mark.parametrize("binding", ["", "lazy libloader_user12.so"])
def test_another_interposer_keeps_its_calls(host, binding):
    steps = lookup("load libloader_other_blas.so", binding, use(12), f"find program default {HOOKED} call")
    assert numbers(host.unchanged(steps)) == [99, 0, 99]


def test_the_handle_decides_which_release_a_lookup_reaches(host):
    steps = lookup(*[f"find program libcublas.so.{release} {HOOKED} error call" for release in (12, 13, 12)])
    plain, preloaded = host.both(steps)
    assert numbers(plain) == numbers(preloaded) == [12, 13, 12]
    assert set(preloaded) == {host.library.name, "none", "12", "13"}


@pytest.mark.parametrize("private", ["", "lazy libcublas.so.12"])
def test_a_library_that_is_absent_or_private_is_not_found_in_the_global_scope(host, private):
    steps = [f"find program {scope} {HOOKED} error" for scope in ("default", "next", "program")]
    assert host.unchanged(lookup(private, *steps))[::2] == ["null"] * 3
