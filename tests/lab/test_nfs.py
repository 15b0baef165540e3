"""A user's home on NFS, served by the lab's own kernel with root_squash, and used through sudo."""

import json

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

USER = 60001
# We answer the kernel's questions ahead, in place of rpc.mountd. The export's flags are root_squash,
# async, no_subtree_check and fsid.
SERVE = """set -e
modprobe -a nfsd nfsv4
mkdir {disk} {home}
mount -t tmpfs -o uid={user},gid={user},mode=700 none {disk}
mount -t nfsd none /proc/fs/nfsd
echo -3 +4 >/proc/fs/nfsd/versions
mkdir {disk}.clients
echo {disk}.clients >/proc/fs/nfsd/nfsv4recoverydir
echo 10 >/proc/fs/nfsd/nfsv4gracetime
echo tcp 2049 >/proc/fs/nfsd/portlist
echo 2 >/proc/fs/nfsd/threads
echo Y >/proc/fs/nfsd/v4_end_grace || : it is over, or soon will be
until=$(($(date +%s) + 3600))
echo nfsd 127.0.0.1 $until lab >/proc/net/rpc/auth.unix.ip/channel
echo lab {disk} $until $((0x2414)) 65534 65534 0 >/proc/net/rpc/nfsd.export/channel
printf '%s\\n' "lab 1 \\\\x00000000 $until {disk}" >/proc/net/rpc/nfsd.fh/channel
timeout 60 mount -t nfs4 -o vers=4.2,addr=127.0.0.1,clientaddr=127.0.0.1 127.0.0.1:/ {home}
"""
STOP = """umount -f {home}; echo 0 >/proc/fs/nfsd/threads; umount /proc/fs/nfsd
umount -l {disk}; rmdir {disk} {home}; rm -r {disk}.clients"""


@pytest.fixture
def home(lab):
    names = {"disk": lab.new_path("disk"), "home": lab.new_path("home"), "user": USER}
    lab.undo.append(lambda: lab.run(STOP.format(**names), status=None))
    lab.run(SERVE.format(**names))
    assert "Permission denied" in lab.run(["touch", f"{names['home']}/x"], status=1).stderr
    return names["home"]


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
