"""The lab's tests, unchanged, on a newer kernel and on cgroup v1."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.extended]


@pytest.mark.parametrize("variant", ["linux-6.12", "cgroup-v1"])
def test_the_labs_tests_pass(variant):
    command = [sys.executable, "-B", "-m", "pytest", "-m", "not extended", Path(__file__).parent]
    assert subprocess.run(command, env={**os.environ, "VIRTPROF_LAB": variant}).returncode == 0
