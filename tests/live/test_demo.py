"""What `./dev demo` shows."""

import re
import subprocess
import sys

import pytest

from harness.program import CHECKOUT, PATIENCE


@pytest.mark.slow
def test_the_demo_shows_a_culprit_and_its_function(host):
    demo = [sys.executable, "-B", CHECKOUT / "tests/demo.py", "--seconds", "2", host.folder]
    output = subprocess.check_output(demo, text=True, timeout=PATIENCE)
    summary, steal, functions = output.split("$ virtprof report")[1:]
    assert "noisy-neighbour" in summary, output
    assert re.search(r"^web-01 +\w+ +neighbour +batch ", steal, re.M), output
    assert re.search(r" batch +host-user +hot_alpha ", functions), output
