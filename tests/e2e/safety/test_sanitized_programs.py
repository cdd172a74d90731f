"""A sanitizer calls Deft's dlsym and sigaction before the C library's functions work."""

import subprocess

import pytest


@pytest.mark.parametrize("link", [[], ["-static-libasan"]], ids=["shared", "static"])
def test_a_program_with_the_address_sanitizer_starts(rig, tmp_path, link):
    source = '#include <stdio.h>\nint main(void) { return puts("started") < 0; }'
    command = ["cc", "-fsanitize=address", *link, "-xc", "-", "-o", tmp_path / "program"]
    subprocess.run(command, input=source, text=True, check=True)
    env = {"ASAN_OPTIONS": "verify_asan_link_order=0:detect_leaks=0"}
    assert rig.run([tmp_path / "program"], env=env).stdout == "started\n"
