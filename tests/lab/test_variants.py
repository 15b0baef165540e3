"""The lab's tests, unchanged, on a newer kernel and on cgroup v1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.lab

FOLDER = Path(__file__).parent
EXITS = FOLDER / "test_exits.py"
COUNTERS = FOLDER / "test_counters.py"


def run_in(variant, *arguments):
    command = [sys.executable, "-B", "-m", "pytest", "-m", "not extended", *arguments]
    assert subprocess.run(command, env={**os.environ, "VIRTPROF_LAB": variant}).returncode == 0


def test_the_exits_and_counters_on_linux_6_12():
    """Its verifier lets the hook read an exit's reason by plain loads, which 6.1's does not.

    It also lacks the helper that reads a counter with its times.
    """
    run_in("linux-6.12", EXITS, COUNTERS)


@pytest.mark.extended
def test_the_rest_on_linux_6_12():
    run_in("linux-6.12", FOLDER, f"--ignore={EXITS}", f"--ignore={COUNTERS}")


@pytest.mark.extended
def test_on_cgroup_v1():
    run_in("cgroup-v1", FOLDER)
