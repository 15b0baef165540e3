"""The host's work for a service, on cgroup v2 and the lab's kernel."""

import shlex

import pytest

from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

FRAMES, PAGES = 2000, 2048


def test_a_services_packets_and_writeback_are_its_own(lab):
    """The pages are dirtied within the recording, so nothing can write them back before it."""
    path, dirty = lab.new_path("data"), "/scratch/dirty"
    lab.undo.append(lambda: lab.run(f"systemctl stop busy; rm -f {dirty}", status=None))
    work = f"""echo $$ >/sys/fs/cgroup/system.slice/busy.service/cgroup.procs
        dd if=/dev/zero of={dirty} bs=4k count={PAGES}; sync -f {dirty}
        nsenter -n -t $1 frames eth0 {FRAMES} 64"""
    lab.run(
        f"""set -e; systemd-run -qG -u busy -p Type=exec -p PrivateNetwork=yes sleep 999
        pid=$(systemctl show -P MainPID busy)
        ip link add busy type veth peer name eth0 netns $pid
        ip link set busy addrgenmode none up; nsenter -n -t $pid ip link set eth0 up
        virtprof record -F 0 -o {path} -- sh -ec {shlex.quote(work)} - $pid"""
    )
    rows = Recording(lab.fetch(path)).rows("indirect", tenant="busy.service")
    work_ns = {row["kind"]: row["cpu_ns"] for row in rows}
    # Reading the clock alone takes 10 ns.
    assert work_ns["softirq"] > FRAMES * 10 and work_ns["writeback"] > PAGES * 10
