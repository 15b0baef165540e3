"""Code that takes the place of other code. The truth is which of them each process had called."""

import subprocess

import pytest

from harness.samples import sampled_code

pytestmark = pytest.mark.slow


def test_a_bpf_program_never_gets_the_name_of_another_at_its_address(host):
    names = ["older", "second", "third", "fourth", "fifth"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    loader = host.process(["filter", 100, *names], cpus=[host.cpu], **pipes).process
    addresses = [loader.stdout.readline()]
    recording = host.record(
        "-F",
        997,
        seconds=None,
        during=lambda: addresses.extend(loader.communicate(b"\n")[0].split()),
    )
    places = {int(address, 16) // 4096 for address in addresses}
    assert len(places) < len(names)
    for name in names:
        code = sampled_code(recording, name)
        found = {function.split("_")[-1] for module, function in code if module == "[bpf]"}
        # The first was loaded before the recording, and may be gone before names are read.
        assert found & set(names) in ([{name}, set()] if name == "older" else [{name}])
