"""A user's home on NFS, served by the lab's own kernel with root_squash, and used through sudo."""

import json

import pytest

from harness import nfs

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

USER = 60001


@pytest.fixture
def home(lab):
    disk = lab.new_path("disk")
    lab.undo.append(lambda: lab.run(f"umount -l {disk}; rmdir {disk}", status=None))
    lab.run(f"mkdir {disk}; mount -t tmpfs -o uid={USER},gid={USER},mode=700 none {disk}")
    home = nfs.serve(lab, disk, nfs.ROOT_SQUASH | nfs.ASYNC)
    assert "Permission denied" in lab.run(["touch", f"{home}/x"], status=1).stderr
    return home


def test_recording_reading_and_exporting_work_in_a_home_on_nfs(lab, home):
    sudo = ["env", f"SUDO_UID={USER}", f"SUDO_GID={USER}", "virtprof"]
    user = ["setpriv", f"--reuid={USER}", f"--regid={USER}", "--clear-groups"]
    path = f"{home}/a.data"
    record = [*sudo, "record", "--without", "bpf", "-F", 0, "-o", path]
    report = ["report", path, "--view", "tenants", "--format", "json"]

    lab.run([*user, "sh", "-c", f"echo earlier >{path}"])
    recorder = lab.start(record)
    recorder.await_output("Recording to")
    assert "another virtprof" in lab.run([*record, "-d", 0.1], status=1).stderr
    lab.run("sleep 2")
    for reader in sudo, [*user, "virtprof"]:
        assert json.loads(lab.run([*reader, *report]).stdout)["duration_ns"] > 0
    recorder.signal("TERM")
    recorder.wait()

    lab.run([*sudo, "symbolize", path])
    lab.run([*sudo, "export", path, "-o", f"{home}/a.html"])
    assert "web-01" in lab.run([*user, "virtprof", *report]).stdout
    assert lab.run([*user, "cat", f"{path}.1"]).stdout == "earlier\n"
    files = lab.run([*user, "sh", "-c", f"cd {home}; stat -c '%n %u' *"]).stdout.splitlines()
    assert files == [f"a.data {USER}", f"a.data.1 {USER}", f"a.html {USER}"]
