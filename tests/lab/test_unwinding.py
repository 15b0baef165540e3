"""Debian's QEMU has no frame pointers, so only unwinding finds what called its device code."""

import pytest

from harness import programs
from harness.unwinding import CUT

pytestmark = [pytest.mark.lab, pytest.mark.extended]

# All that a port's emulation runs lies under one of these, which QEMU exports for its modules.
DEVICE_CODE = {"address_space_rw", "address_space_read_full", "memory_region_dispatch_read"}


def test_qemus_vcpu_loop_stands_above_its_device_code(lab, virtprof):
    lab.web.pin([lab.cpu])
    lab.web.run(["ports", 1])
    lab.web.start(["ports", 10**12])
    recording = lab.record("-F", 49, seconds=12)
    stacks = programs.stacks(virtprof, recording, "--tenant", "web-01", "--exit", "io")
    in_device = {stack: count for stack, count in stacks.items() if DEVICE_CODE & set(stack)}
    under_loop = sum(
        count
        for stack, count in in_device.items()
        if "kvm_cpu_exec" in stack[: min(map(stack.index, DEVICE_CODE & set(stack)))]
    )
    assert sum(in_device.values()) >= 20, stacks.most_common(10)
    assert under_loop >= 0.95 * sum(in_device.values()), in_device
    assert sum(count for stack, count in stacks.items() if CUT in stack) <= 0.01 * stacks.total()
