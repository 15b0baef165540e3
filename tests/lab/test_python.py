"""Python's functions under the lab's kernel, whose verifier is stricter than newer ones."""

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]

SPIN = """
import os
def spin():
    while True: os.getppid()
spin()
"""
TRACEPOINT = ("-e", "syscalls:sys_enter_getppid", "-c", 1000)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param((), id="clock"),
        pytest.param(TRACEPOINT, id="tracepoint", marks=pytest.mark.extended),
    ],
)
def test_a_python_function_is_sampled(lab, options):
    job = lab.start(["python3", "-ISc", SPIN], cpus=[lab.cpu])
    recording = lab.record(*options, seconds=0, during=lambda: lab.await_cpu_time(job, 5))
    assert recording.row("functions", function="spin", module="<string>")["inclusive_samples"] > 0
