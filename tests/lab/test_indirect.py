"""The host's work for a service, on cgroup v2 and the lab's kernel."""

import pytest

from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

FRAMES, PAGES = 2000, 2048


def test_a_services_packets_and_writeback_are_its_own(lab):
    path, dirty = lab.new_path("data"), "/scratch/dirty"
    lab.undo.append(lambda: lab.run(f"systemctl stop busy; rm -f {dirty}", status=None))
    script = f"dd if=/dev/zero of={dirty} bs=4k count={PAGES}; exec sleep 999"
    lab.run(
        f"""set -e; systemd-run -qG -u busy -p Type=exec -p PrivateNetwork=yes sh -c '{script}'
        pid=$(systemctl show -P MainPID busy)
        until [[ $(</proc/$pid/comm) == sleep ]]; do nap 0.1; done
        ip link add busy type veth peer name eth0 netns $pid
        ip link set busy addrgenmode none up; nsenter -n -t $pid ip link set eth0 up
        virtprof record -F 0 -o {path} -- sh -c \\
            "sync -f {dirty}; nsenter -n -t $pid frames eth0 {FRAMES} 64" """
    )
    recording = Recording(lab.fetch(path))
    work = {row["kind"]: row["cpu_ns"] for row in recording.rows("indirect", tenant="busy.service")}
    # Reading the clock alone takes 10 ns.
    assert work["softirq"] > FRAMES * 10 and work["writeback"] > PAGES * 10
