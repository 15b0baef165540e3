"""A rootless container's name lies in its user's home, which may be on a server that hangs."""

import os
import signal
import subprocess

import pytest

from harness.program import wait_for

SFTP_SERVER = "/usr/lib/openssh/sftp-server"


@pytest.fixture
def homes(host):
    """Those of the users 4301 and 4302. The first is on an sshfs, whose server is given too."""
    for uid, name in (4301, "stuck"), (4302, "free"):
        store = host.folder / f"disk/{uid}/.local/share/containers/storage/overlay-containers"
        store.mkdir(parents=True)
        (store / "containers.json").write_text(f'[{{"id":"{str(uid) * 16}","names":["{name}"]}}]')
    mount = host.folder / "far"
    mount.mkdir()
    server = host.process([SFTP_SERVER], stdin=subprocess.PIPE, stdout=subprocess.PIPE)
    command = ["sshfs", "-f", "-opassive", f":{host.folder}/disk/4301", mount]
    client = host.process(command, stdin=server.process.stdout, stdout=server.process.stdin)
    wait_for(lambda: os.path.ismount(mount), "the mount")
    passwd = host.new_path("passwd")
    passwd.write_text(f"a:x:4301:1::{mount}:\nb:x:4302:1::{host.folder}/disk/4302:\n")
    yield passwd, server
    client.stop()
    subprocess.run(["umount", "--lazy", mount], check=True)


@pytest.mark.slow
def test_a_hung_home_holds_up_neither_the_readings_nor_other_users_names(host, homes, virtprof):
    passwd, server = homes
    for uid in 4301, 4302:
        cgroup = f"test-{os.getpid()}.slice/user@{uid}.service/libpod-{str(uid) * 16}.scope"
        host.container("box", cpus=[host.cpu], cgroup=cgroup)
    os.kill(server.pid, signal.SIGSTOP)
    prefix = ["unshare", "--mount", "sh", "-c", 'mount --bind "$0" /etc/passwd && exec "$@"']
    recorder = host.start_recording("-F", 0, prefix=[*prefix, passwd])

    def busy_tenants():
        result = virtprof("report", recorder.path, "--view=tenants", "--format=json", status=None)
        return set() if result.status else {row["tenant"] for row in result.rows if row["cpu_ns"]}

    wait_for(lambda: {"430143014301", "free"} <= busy_tenants(), "readings", 30, pause=0.2)
    os.kill(server.pid, signal.SIGCONT)
    wait_for(lambda: "stuck" in busy_tenants(), "the late name", 30, pause=0.2)
    recorder.stop()
