"""The lab is what the other tests take it for."""

import pytest

pytestmark = pytest.mark.lab


def test_the_host_has_no_compiler(lab):
    assert lab.run("command -v cc gcc clang", status=None).stdout == ""


def test_the_guests_run_under_kvm_with_addresses_that_libvirt_knows(lab):
    for guest, vcpus in (lab.web, 1), (lab.db, 2):
        assert guest.run("uname -n; nproc").stdout.split() == [guest.name, str(vcpus)]
        assert "kvm-vcpu:0" in lab.run(f"ls -l /proc/{guest.pid}/fd").stdout
        assert f"{guest.address}/24" in lab.virsh(f"domifaddr {guest.name}")


def test_a_scene_leaves_nothing_running(lab):
    with lab.scene():
        jobs = [lab.start(["spin"]), lab.web.start("spin | cat")]
        assert all(job.machine.run(f"pgrep -g {job.pid}").stdout for job in jobs)
    for job in jobs:
        job.machine.run(f"pgrep -r R,S -g {job.pid}", status=1)
