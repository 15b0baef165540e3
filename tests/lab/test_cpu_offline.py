"""A CPU that goes offline in the middle of a recording. Only the lab may lose one."""

import time

import pytest
from pytest import approx

pytestmark = [pytest.mark.lab, pytest.mark.extended]


def test_the_recording_goes_on_and_says_so(lab):
    switch = f"/sys/devices/system/cpu/cpu{lab.cpu}/online"
    lab.undo.append(lambda: lab.write(switch, "1"))
    box = lab.container("box", cpus=lab.cpus)

    def unplug():
        lab.run(["taskset", "-cp", lab.cpu, box.pid])
        time.sleep(2)
        lab.write(switch, "0")
        time.sleep(4)

    recording = lab.record(seconds=0, watch=[box], during=unplug)
    row = recording.row("tenants", tenant="box")
    assert recording.share(row["cpu_ns"] + row["wait_ns"]) == approx(1, abs=0.01)
    assert recording.share(row["wait_ns"]) == approx(recording.truth.wait(box), abs=0.03)
    assert {place["cpu"] for place in recording.rows("cpus", tenant="box")} == set(lab.cpus)
    assert any(f"CPU {lab.cpu} went offline" in warning for warning in recording.warnings)
