"""A CPU that goes offline in the middle of a recording. Only the lab may lose one."""

import time

import pytest
from pytest import approx

from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.extended]


@pytest.fixture
def switch(lab):
    path = f"/sys/devices/system/cpu/cpu{lab.cpu}/online"
    lab.undo.append(lambda: lab.write(path, "1"))
    return path


def test_the_recording_goes_on_and_says_so(lab, switch):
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


def test_exits_are_counted_without_the_cpu_that_holds_their_hook_and_after_its_return(lab, switch):
    lab.hide_svm_types()
    path, exits = lab.new_path("data"), 2000
    recorder = lab.start(["virtprof", "record", "-o", path], cpus=[lab.cpu])
    recorder.await_output("Recording to")
    for name, state, cpu in ("gone", "0", lab.other_cpus[0]), ("back", "1", lab.cpu):
        lab.write(switch, state)
        lab.run(f"taskset -c {cpu} tinyvm -name {name} -mode timed -count {exits} -batches 20")
    recorder.signal("TERM")
    recorder.wait()
    recording = Recording(lab.fetch(path))
    for name in "gone", "back":
        assert recording.row("exits", tenant=name, reason="cpuid")["count"] == 20 * exits
