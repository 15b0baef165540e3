"""The lab is what the other tests take it for."""

import pytest

pytestmark = pytest.mark.lab


def test_it_has_the_kernel_and_the_cgroups_of_its_variant(lab):
    release = "6.12." if lab.variant == "linux-6.12" else "6.1."
    for machine in lab, lab.web:
        assert machine.run("uname -r").stdout.startswith(release)
    assert lab.web.cgroup.startswith("/sys/fs/cgroup/cpu/") == (lab.variant == "cgroup-v1")


def test_a_scene_leaves_nothing_running(lab):
    with lab.scene():
        job = lab.start("sleep 1d | cat")
        lab.run(f"pgrep -g {job.pid}")
    lab.run(f"pgrep -r S -g {job.pid}", status=1)
