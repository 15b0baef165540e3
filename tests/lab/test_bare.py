"""A host whose KVM comes late or has no BTF, and what else differs on Linux 6.1 with AMD."""

import re
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness.console import assert_sound
from harness.program import CHECKOUT, VIRTPROF, WORKLOADS
from harness.recording import Recording

pytestmark = pytest.mark.lab

EXITS = 2000


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("bare")
    programs = [VIRTPROF, WORKLOADS / "tinyvm", WORKLOADS / "spin", "/usr/bin/chrt"]
    command = [CHECKOUT / "dev", "lab", "bare", folder, Path(__file__).parent / "bare.sh"]
    subprocess.run([*command, *programs], stdin=subprocess.DEVNULL, check=True)
    assert_sound(folder / "console.log")
    return folder / "out"


@pytest.mark.parametrize("scene", ["late", "without-btf", "without-types"])
def test_exits_are_counted(results, scene):
    rows = Recording(results / f"{scene}.data").rows("exits", reason="cpuid")
    assert [row["count"] for row in rows] == [EXITS]


def test_a_guest_that_halted_before_the_hooks_came_is_not_blocked(results):
    row = Recording(results / "late.data").row("vcpus", tenant="idle")
    assert row["halted_ns"] > 1e9
    assert row["blocked_ns"] == 0


def test_guests_are_sampled_once_kvm_has_come(results):
    recording = Recording(results / "late.data")
    assert recording.total("functions", "self_samples", tenant="busy", space="guest-user") > 50


def test_the_kernels_own_types_tell_halts_where_the_module_has_none(results):
    assert "kvm" not in (results / "without-btf.types").read_text()
    row = Recording(results / "without-btf.data").row("vcpus", tenant="idle")
    assert row["halted_ns"] == row["wall_ns"] > 0


def test_without_kvms_types_it_is_unknown_why_a_vcpu_sleeps(results):
    row = Recording(results / "without-types.data").row("vcpus", tenant="idle")
    assert row["wall_ns"] > 0
    assert row["halted_ns"] is None and row["blocked_ns"] is None


def test_the_hosts_interrupts_are_not_guest_time(results):
    pattern = r"(\d+\.\d+): local_timer_entry.*\n.* (\d+\.\d+): local_timer_exit"
    spans = re.findall(pattern, (results / "interrupts.trace").read_text())
    interrupts_ns = sum(float(end) - float(start) for start, end in spans) * 1e9
    recording = Recording(results / "interrupts.data")
    row = recording.row("vcpus", tenant="interrupted")
    print(f"ftrace has {interrupts_ns} ns of interrupts in {row}")
    assert interrupts_ns > 0.02 * row["run_ns"]
    assert 0 < row["guest_ns"] < row["run_ns"] - interrupts_ns
    assert recording.row("exits", reason="interrupt")["handling_ns"] > interrupts_ns


def test_the_limit_on_all_real_time_tasks_is_quota(results):
    recording = Recording(results / "realtime.data")
    row = recording.row("tenants", tenant="capped")
    quota_ns = recording.total("steal", "wait_ns", victim="capped", cause="quota")
    assert recording.share(quota_ns) == approx(0.7, abs=0.1)
    assert quota_ns == approx(row["wait_ns"], rel=0.02)
