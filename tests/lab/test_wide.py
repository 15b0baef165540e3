"""What depends on the number of CPUs, on 160 of them. One boot runs every scene of wide/."""

import re
import subprocess
from pathlib import Path

import pytest
from pytest import approx

from harness.console import assert_sound
from harness.program import CHECKOUT, VIRTPROF, WORKLOADS, run
from harness.recording import Recording

pytestmark = pytest.mark.lab

SCENES = Path(__file__).parent / "wide"
PROGRAMS = [VIRTPROF, WORKLOADS / "spin", WORKLOADS / "roam"]

CPUS = range(160)
SPINNERS = {f"spin-{cpu}": cpu for cpu in (1, 85, 155, 159)}
TICKLESS = range(156, 160)
STALLS_PER_TENANT = 16
MIB = 1 << 20


def make_script():
    common = SCENES / "common.sh"
    scenes = sorted(set(SCENES.glob("*.sh")) - {common})
    parts = [f"mkdir {path.stem}\n(\ncd {path.stem}\n{path.read_text()})\n" for path in scenes]
    return "".join([common.read_text(), *parts])


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    folder = tmp_path_factory.mktemp("wide")
    (folder / "script").write_text(make_script())
    command = [CHECKOUT / "dev", "lab", "wide", folder, folder / "script", *PROGRAMS]
    subprocess.run(command, stdin=subprocess.DEVNULL, check=True)
    # The boot stops all CPUs for so long that the kernel warns of its tickless ones. An oops in the
    # boot still ends the run.
    console = (folder / "console.log").read_bytes()
    (folder / "scenes.log").write_bytes(console[console.index(b"lab: booted") :])
    assert_sound(folder / "scenes.log")
    return folder / "out"


@pytest.fixture(scope="module")
def busy(results):
    return Recording(results / "busy/recording.data", (results / "busy/stderr").read_text())


@pytest.fixture(scope="module")
def usage_ns(results):
    """By each container's cpu.stat."""

    def read(name):
        text = (results / "busy" / name).read_text()
        return {box: int(us) for box, us in re.findall(r"payload\.(.*)/.*usage_usec (\d+)", text)}

    before, after = read("before"), read("after")
    return {box: (after[box] - before[box]) * 1000 for box in after}


def select(recording, query):
    return run("sql", recording.path, query, "--format=json").rows


@pytest.mark.parametrize("name", SPINNERS)
def test_a_containers_cpu_time_is_the_kernels_and_lies_on_its_cpu(busy, usage_ns, name):
    row = busy.row("tenants", tenant=name)
    assert usage_ns[name] > 4e9
    # A CPU may take long to wake in the emulator, and the kernel counts that wait as usage.
    assert 0.99 * row["cpu_ns"] < usage_ns[name] < 1.01 * (row["cpu_ns"] + row["wait_ns"])
    assert row["wait_ns"] < 0.2 * row["cpu_ns"]
    place = busy.row("cpus", tenant=name)
    assert (place["cpu"], place["run_ns"]) == (SPINNERS[name], approx(row["cpu_ns"], rel=0.01))


def test_a_container_that_visits_every_cpu_is_seen_on_each(busy, usage_ns):
    assert sorted(row["cpu"] for row in busy.rows("cpus", tenant="reader")) == list(CPUS)
    # It spins for 20 ms on each.
    assert 0.5 * 20e6 * len(CPUS) < busy.row("tenants", tenant="reader")["cpu_ns"]
    assert busy.total("cpus", "run_ns", tenant="reader") < 1.01 * usage_ns["reader"]


def test_nodes_and_siblings_are_those_that_the_emulator_was_given(busy):
    rows = select(busy, "SELECT cpu, node, package, core FROM main.cpu ORDER BY cpu")
    given = [(cpu, cpu // 80, cpu // 80, cpu % 80 // 2) for cpu in CPUS]
    assert [tuple(row.values()) for row in rows] == given


@pytest.mark.parametrize("name", [name for name, cpu in SPINNERS.items() if cpu not in TICKLESS])
def test_samples_come_from_low_and_high_cpus(busy, usage_ns, name):
    samples = busy.row("tenants", tenant=name)["samples"]
    assert samples == approx(3 * usage_ns[name] / 1e9, rel=0.3)
    hot = [row for row in busy.rows("functions", tenant=name) if row["function"].startswith("hot_")]
    assert sum(row["self_samples"] for row in hot) > samples / 2


def test_tickless_cpus_are_not_sampled_and_the_report_says_so(busy):
    assert any("nohz_full CPUs (156-159) are not sampled" in text for text in busy.warnings)
    assert busy.rows("processes", tenant="spin-159") == []
    assert busy.row("tenants", tenant="spin-159")["samples"] is None


def test_only_the_tickless_cpu_that_was_named_is_interrupted(results):
    def read(name):
        return [int(word) for word in (results / "tickless" / name).read_text().split()[1:161]]

    rises = [after - before for before, after in zip(read("before"), read("after"))]
    assert rises[158] >= 50 and rises[159] < rises[158] / 3
    recording = Recording(results / "tickless/recording.data")
    assert recording.row("tenants", tenant="tickless-158")["samples"] >= 50


def test_advice_on_pinning_keeps_to_the_tenants_numa_node(busy):
    # They spin only in the window's last seconds.
    finding = busy.row("findings", "--from", "-4", "--tenant", "crowded-a", code="noisy-neighbour")
    spare = re.search(r"use CPUs ([\d,-]+) too", finding["advice"])[1]
    assert all(int(cpu) >= 80 for cpu in re.findall(r"\d+", spare))


def test_events_are_counted_on_every_cpu(busy):
    # Starting the program takes a few dozen more.
    assert 0 <= busy.row("counters", tenant="reader", event="page-faults")["count"] - 16000 < 100
    for name in SPINNERS:
        clock = busy.row("counters", tenant=name, event="cpu-clock")
        assert clock["count"] == approx(busy.row("tenants", tenant=name)["cpu_ns"], rel=0.03)


@pytest.mark.parametrize("name", [name for name, cpu in SPINNERS.items() if cpu not in TICKLESS])
def test_timer_interrupts_are_charged_on_the_cpu_that_took_them(busy, usage_ns, name):
    row = busy.row("interrupts", tenant=name)
    assert row["cpu"] == SPINNERS[name]
    assert 0 < row["hard_ns"] < usage_ns[name]


def test_reads_on_every_cpu_are_all_counted(results, busy):
    kernel = dict(re.findall(r"(\w+)=(\d+)", (results / "busy/io.stat").read_text()))
    row = busy.row("disks", tenant="reader", device="nullb0")
    assert row["read_bytes"] == int(kernel["rbytes"]) == len(CPUS) * 4 * MIB
    assert row["reads"] == int(kernel["rios"])


def test_nothing_is_lost_and_bpf_does_the_work(busy):
    no_losses = {"user_stacks", "user_stacks_cut", "unnamed_addresses"}
    # The two that share a CPU take turns about as often as a tenant's stalls may be listed.
    lists = "SELECT count(DISTINCT began_ns) AS n FROM stall_over_time GROUP BY start_ns, tenant"
    if any(row["n"] >= STALLS_PER_TENANT for row in select(busy, lists)):
        no_losses.add("stalls_unlisted")
    counted = {row["what"] for row in busy.rows("quality") if row["count"]}
    assert {what for what in counted - no_losses if not what.startswith("own_")} == set()
    assert [text for text in busy.warnings if "nohz_full" not in text] == []
    assert select(busy, "SELECT value FROM meta WHERE key = 'sampler'") == [{"value": "bpf"}]
