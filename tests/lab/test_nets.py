"""Traffic while interfaces are removed, and while the kernel's network settings are locked."""

import pytest

from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]

REMOVALS = {
    "deleted": "ip link delete {veth}",
    "orphaned": "kill {pid}",
    # As Docker does.
    "taken-back": """nsenter -n -t {pid} ip link set eth0 down
        nsenter -n -t {pid} ip link set eth0 netns 1 name back; ip link delete {veth}""",
}


def start_with_veth(lab, name):
    """A service in a network namespace of its own, with a veth of the same name. Gives its PID."""
    lab.undo.append(lambda: lab.run(f"systemctl stop {name}", status=None))
    return lab.run(
        f"""set -e; systemd-run -qG -u {name} -p Type=exec -p PrivateNetwork=yes sleep 999
        pid=$(systemctl show -P MainPID {name})
        ip link add {name} type veth peer name eth0 netns $pid
        ip link set {name} addrgenmode none; nsenter -n -t $pid ip link set eth0 addrgenmode none up
        ip link set {name} up; echo $pid"""
    ).stdout.strip()


def read_bytes(lab, interface):
    """What the tenant at its other end has received, and sent."""
    files = f"/sys/class/net/{interface}/statistics/{{tx,rx}}_bytes"
    return [int(word) for word in lab.run(f"cat {files}").stdout.split()]


def exchange(lab, veth, pid):
    lab.run(f"frames {veth} 100 500 && nsenter -n -t {pid} frames eth0 100 700")


def await_intervals(lab, path, count):
    """Returns once the recording at PATH has so many more."""
    query = (
        f"virtprof sql {path} 'SELECT count(*) FROM interval' --format csv | tail -1 | tr -d '\\r'"
    )
    lab.run(f"goal=$(($({query}) + {count})); until (($({query}) >= goal)); do nap 0.5; done")


@pytest.fixture(scope="module")
def removed(lab):
    """Each veth is used and removed while virtprof is stopped, so that no reading falls between."""
    with lab.scene():
        pids = {name: start_with_veth(lab, name) for name in REMOVALS}
        path, truth = lab.new_path("data"), {}
        recorder = lab.start(["virtprof", "record", "-F", 0, "-o", path])
        recorder.await_output("Recording to")
        await_intervals(lab, path, 2)
        recorder.signal("STOP")
        for name, pid in pids.items():
            before = read_bytes(lab, name)
            exchange(lab, name, pid)
            truth[name] = [now - then for now, then in zip(read_bytes(lab, name), before)]
            lab.run(REMOVALS[name].format(veth=name, pid=pid))
            lab.run(f"while [ -e /sys/class/net/{name} ]; do nap 0.1; done")
        recorder.signal("CONT")
        recorder.signal("TERM")
        recorder.wait()
        return Recording(lab.fetch(path)), truth


@pytest.mark.parametrize("name", REMOVALS)
def test_veth_that_is_removed_between_readings_loses_nothing(removed, name):
    recording, truth = removed
    row = recording.row("nets", tenant=f"{name}.service")
    assert [row["rx_bytes"], row["tx_bytes"]] == truth[name] == [50_000, 70_000]
    assert recording.quality("interfaces_cut_short") == 0


def test_readings_go_on_while_rtnl_is_held_and_no_traffic_is_lost(lab):
    """One recorder knows the interfaces by then. The other has yet to list them."""

    def start_recorder():
        path = lab.new_path("data")
        recorder = lab.start(["virtprof", "record", "-F", 0, "-o", path])
        recorder.await_output("Recording to")
        await_intervals(lab, path, 2)
        return recorder, path

    pid = start_with_veth(lab, "sender")
    before = read_bytes(lab, lab.web.tap)
    early, early_path = start_recorder()
    holder = lab.start(["hold_rtnl"])
    holder.await_output("held")
    waiter = lab.start(["ip", "link", "set", "lo", "up"])
    late, late_path = start_recorder()

    exchange(lab, "sender", pid)
    lab.run(f"frames {lab.web.tap} 200 1000")
    await_intervals(lab, early_path, 2)
    query = "SELECT rx_bytes, tx_bytes FROM nets WHERE interface = 'sender'"
    meanwhile = lab.run(["virtprof", "sql", early_path, query, "--format", "json"]).rows
    assert meanwhile == [{"rx_bytes": 50_000, "tx_bytes": 70_000}]
    assert lab.read(f"/proc/{waiter.pid}/stat"), "RTNL was not held"

    # A third has to end before it could list them.
    brief = lab.start(["virtprof", "record", "-F", 0, "-d", 0.1, "-o", lab.new_path("data")])
    brief.await_output("held RTNL")

    holder.stop()
    brief.wait()
    for recorder in early, late:
        recorder.signal("TERM")
        recorder.wait()
    most = read_bytes(lab, lab.web.tap)[0] - before[0]
    for path in early_path, late_path:
        recording = Recording(lab.fetch(path))
        row = recording.row("nets", tenant="sender.service")
        assert (row["rx_bytes"], row["tx_bytes"]) == (50_000, 70_000)
        # The bridge sends a few packets of its own.
        assert 200_000 <= recording.row("nets", tenant="web-01")["rx_bytes"] <= most
