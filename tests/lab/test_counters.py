"""Counters on a CPU that goes offline and returns. Only the lab may lose one."""

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]


def test_events_are_counted_on_a_cpu_that_has_come_back(lab):
    switch = f"/sys/devices/system/cpu/cpu{lab.cpu}/online"
    lab.undo.append(lambda: lab.write(switch, "1"))
    event = "syscalls:sys_enter_getitimer"

    def work():
        lab.run(f"echo 0 >{switch}; echo 1 >{switch}; nap 1")
        calls = "import signal\nfor _ in range(5000): signal.getitimer(0)"
        lab.run(f"taskset -c {lab.cpu} python3 -c '{calls}'")

    recording = lab.record("-F", 0, "-e", event, seconds=None, during=work)
    assert recording.total("counters", "count", event=event) == 5000
    assert {row["running_fraction"] for row in recording.rows("counters")} == {1}
