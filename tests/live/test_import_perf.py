"""Files that this machine's perf makes, against what perf itself reads in them."""

import subprocess
from collections import Counter

import pytest
from harness import program
from harness.traces import imported

SPIN = program.WORKLOADS / "spin"

pytestmark = pytest.mark.slow


def perf(*arguments):
    command = ["perf", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=program.PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


@pytest.mark.parametrize("form", ["file", "zstd", "pipe"])
def test_functions_have_the_samples_that_perf_gives_them(tmp_path, form):
    data = tmp_path / "perf.data"
    record = ["record", "-N", "-e", "cpu-clock", "-F", 1999, "-g", "--no-bpf-event"]
    workload = ["--", "sh", "-c", f"timeout 0.5 {SPIN}; true"]
    if form == "pipe":
        data.write_bytes(perf(*record, "--buildid-mmap", "-o", "-", *workload))
    else:
        options = ["-z", "--buildid-mmap"] if form == "zstd" else []
        perf(*record, *options, "-o", data, *workload)
    expected = Counter(perf("script", "-i", data, "-G", "-F", "ip,sym").decode().split())

    recording = imported(tmp_path, data)
    for function in ("hot_alpha", "hot_beta"):
        assert recording.row("functions", function=function)["self_samples"] == expected[function]
    assert recording.row("functions", function="main")["inclusive_samples"] > 0
