"""`doctor` sees a part go missing when the test takes it away."""

import os
import shutil
from pathlib import Path

import pytest

from harness.host import everywhere
from harness.program import VIRTPROF


@pytest.fixture
def doctor(host, virtprof):
    def run(**options):
        return {row["part"]: row for row in virtprof("doctor", "--format", "json", **options).rows}

    return run


def hiding(folder):
    return ["unshare", "--mount", "sh", "-c", f'mount -t tmpfs none {folder} && exec "$@"', "-"]


@everywhere
def test_it_agrees_with_the_machine_and_explains_each_gap(doctor):
    parts = doctor()
    truth = {
        "root": True,
        "kvm": Path("/dev/kvm").exists(),
        "btf": Path("/sys/kernel/btf/vmlinux").exists(),
        "sshfs": bool(shutil.which("sshfs")) and Path("/dev/fuse").exists(),
    }
    assert {name: parts[name]["status"] == "ok" for name in truth} == truth
    for row in parts.values():
        assert row["detail"]
        assert bool(row["lost"]) == bool(row["mend"]) == (row["status"] == "missing")


@pytest.mark.parametrize("part, folder", [("btf", "/sys/kernel"), ("kvm", "/dev")])
def test_hidden_part_is_missing(doctor, part, folder):
    row = doctor(prefix=hiding(folder))[part]
    assert row["status"] == "missing" and folder in row["detail"]


@pytest.mark.parametrize(
    "sockets, remedy",
    [
        ("virtqemud-sock-ro", "systemctl restart virtqemud"),
        ("virtqemud-sock-ro libvirt-sock-ro", "systemctl restart virtqemud"),  # with virtproxyd
        ("libvirt-sock-ro", "systemctl restart libvirtd"),
    ],
)
def test_libvirts_remedy_names_only_the_daemon_in_use(doctor, sockets, remedy):
    stage = f"mount -t tmpfs none /run && mkdir /run/libvirt && cd /run/libvirt && touch {sockets}"
    prefix = ["unshare", "--mount", "sh", "-c", f'{stage} && exec "$@"', "-"]
    assert doctor(prefix=prefix)["libvirt"]["mend"] == remedy


def test_without_root_the_remedy_is_sudo(doctor):
    # The checkout may lie where another user cannot go, so the program is run by its descriptor.
    with VIRTPROF.open("rb") as program:
        fd = program.fileno()
        parts = doctor(executable=f"/proc/self/fd/{fd}", pass_fds=[fd], user=65534, cwd=os.sep)
    assert parts["root"]["status"] == parts["bpf"]["status"] == "missing"
    assert parts["bpf"]["mend"] == "sudo virtprof"


def test_it_fails_where_nothing_can_be_recorded(host, virtprof):
    result = virtprof("doctor", prefix=["unshare", "--pid", "--fork", "--mount-proc"], status=1)
    assert "--pid=host" in result.stdout
