"""virtprof-guest, run on this machine as it would be in a guest."""

import os
import select
import subprocess
from pathlib import Path

import pytest

from harness.program import BUILD, PATIENCE

HELPER = BUILD / "virtprof-guest"


def run(*arguments):
    return subprocess.run([HELPER, *arguments], capture_output=True, text=True, timeout=PATIENCE)


def steal_ms():
    lines = [line.split() for line in Path("/proc/stat").read_text().splitlines()]
    return {int(line[0][3:]): int(line[8]) * 10 for line in lines[1:] if line[0][:3] == "cpu"}


def test_it_is_static_and_small():
    headers = subprocess.run(["readelf", "-l", HELPER], capture_output=True, text=True).stdout
    assert "LOAD" in headers and "INTERP" not in headers
    assert HELPER.stat().st_size < 100_000


def test_by_hand_it_shows_shares_like_vmstat():
    _, heading, *lines = run("0.2", "2").stdout.splitlines()
    assert len(lines) == 2
    for line in lines:
        row = dict(zip(heading.split(), line.split()))
        assert sum(float(row[name]) for name in ("busy", "idle", "steal")) == pytest.approx(
            100, abs=0.2
        )


def test_a_line_holds_the_kernels_counters():
    before, line, after = steal_ms(), run("--stdout", "1", "1").stdout, steal_ms()
    assert f"boot={Path('/proc/sys/kernel/random/boot_id').read_text().strip()} " in line
    cpus = [word[4:].split(",") for word in line.split() if word.startswith("cpu=")]
    assert [int(cpu[0]) for cpu in cpus] == list(before)
    assert all(before[int(cpu[0])] <= int(cpu[3]) <= after[int(cpu[0])] for cpu in cpus)


def test_it_comes_back_to_a_port_that_comes_back(tmp_path):
    port = tmp_path / "port"
    with subprocess.Popen([HELPER, f"--serial={port}", "0.1"], stderr=subprocess.PIPE) as helper:
        try:
            assert b"No such file" in helper.stderr.readline()
            for _ in range(2):
                os.mkfifo(port)
                reader = os.open(port, os.O_RDONLY | os.O_NONBLOCK)
                assert select.select([reader], [], [], PATIENCE)[0]
                assert os.read(reader, 65536).startswith(b"virtprof 1 ")
                port.unlink()
                os.close(reader)
        finally:
            helper.kill()


@pytest.mark.parametrize("arguments", [["0"], ["nan"], ["1", "x"], ["1", "1", "1"], ["--bad"]])
def test_bad_usage_is_refused(arguments):
    result = run(*arguments)
    assert result.returncode == 2 and "hint:" in result.stderr
