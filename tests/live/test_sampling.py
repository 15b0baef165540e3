"""What is sampled: on which CPUs, by which events, and as whose code."""

import time
from pathlib import Path

import pytest
from pytest import approx

from harness.host import everywhere
from harness.programs import compile_to, query

pytestmark = pytest.mark.slow

HZ = 997
both_samplers = pytest.mark.parametrize("options", [(), ("--without", "bpf")], ids=["bpf", "perf"])

# Spins for a while on its first CPU, and then becomes NEXT on its second.
HOPPER = """
    #define _GNU_SOURCE
    #include <sched.h>
    #include <stdlib.h>
    #include <time.h>
    #include <unistd.h>
    static void move_to(const char *cpu) {
        cpu_set_t set; CPU_ZERO(&set); CPU_SET(atoi(cpu), &set); sched_setaffinity(0, sizeof set, &set);
    }
    __attribute__((noinline)) void NAME(void) {
        for (clock_t end = clock() + CLOCKS_PER_SEC / 4; clock() < end;)
            for (volatile int i = 0; i < 100000; i++) ;
    }
    int main(int argc, char **argv) {
        move_to(argv[1]); NAME(); move_to(argv[2]);
        if (argc > 3) execl(argv[3], argv[3], argv[1], argv[2], NULL);
    }
"""


@pytest.fixture
def two_cpus(host):
    if len(host.cpus) < 2:
        pytest.skip("this machine has one CPU")
    return host.cpu, host.other_cpus[0]


def timer_interrupts(cpu):
    heading, *lines = (line.split() for line in Path("/proc/interrupts").read_text().splitlines())
    return int(next(line for line in lines if line[0] == "LOC:")[1 + heading.index(f"CPU{cpu}")])


def guest_seconds(cpu):
    """By the ticks that found it in a guest, and in no softirq."""
    lines = (line.split() for line in Path("/proc/stat").read_text().splitlines())
    return int(next(line for line in lines if line[0] == f"cpu{cpu}")[9]) / 100


def samples_by_space(recording, tenant):
    rows = recording.rows("functions", tenant=tenant)
    spaces = {row["space"] for row in rows if row["self_samples"]}
    return {s: sum(row["self_samples"] for row in rows if row["space"] == s) for s in spaces}


@both_samplers
def test_a_cpu_that_is_left_out_is_not_interrupted_and_keeps_its_totals(host, two_cpus, options):
    quiet, sampled = two_cpus
    left_out = host.container("left-out", cpus=[quiet])
    host.container("sampled", cpus=[sampled])
    rates = {}

    def count_interrupts():
        start, before = time.monotonic(), [timer_interrupts(cpu) for cpu in two_cpus]
        time.sleep(1)
        for cpu, count in zip(two_cpus, before):
            rates[cpu] = (timer_interrupts(cpu) - count) / (time.monotonic() - start)

    options = "-F", 5000, "-C", sampled, *options
    recording = host.record(*options, seconds=None, watch=[left_out], during=count_interrupts)
    assert rates[quiet] < 2500 < rates[sampled]
    assert recording.row("tenants", tenant="sampled")["samples"] > 0
    assert recording.rows("processes", tenant="left-out") == []
    row = recording.row("tenants", tenant="left-out")
    assert recording.share(row["cpu_ns"]) == approx(recording.truth.run(left_out), abs=0.05)
    assert any(f"-C ({sampled})" in warning for warning in recording.warnings)


def test_a_tracepoint_is_sampled_only_on_the_chosen_cpus(host, two_cpus):
    for cpu in two_cpus:
        host.container(f"on-{cpu}", cpus=[cpu])
    recording = host.record("-e", "timer:hrtimer_expire_entry", "-C", two_cpus[0], seconds=0.5)
    assert [bool(recording.rows("processes", tenant=f"on-{cpu}")) for cpu in two_cpus] == [1, 0]
    assert all(recording.row("counters", tenant=f"on-{cpu}")["count"] for cpu in two_cpus)


@both_samplers
def test_a_program_that_starts_on_a_cpu_that_is_left_out_gets_its_own_names(
    host, two_cpus, options
):
    first, second = (
        compile_to(host.folder / name, HOPPER, "-static", f"-DNAME=in_{name}")
        for name in ("one", "two")
    )
    recording = host.record("-F", HZ, "-C", host.cpu, *options, "--", first, *two_cpus, second)
    for name in "in_one", "in_two":
        assert recording.total("functions", "self_samples", function=name) == approx(
            HZ / 4, rel=0.3
        )


@everywhere
@both_samplers
def test_softirqs_that_end_a_guests_interrupt_are_the_hosts(host, two_cpus, options):
    host.vm("kiln", cpus=[host.cpu])
    host.process(["steer", host.cpu], cpus=host.other_cpus)
    shares = []

    def count_ticks():
        start, before = time.monotonic(), guest_seconds(host.cpu)
        time.sleep(3)
        shares.append((guest_seconds(host.cpu) - before) / (time.monotonic() - start))

    recording = host.record("-F", 499, *options, seconds=None, during=count_ticks)
    spaces = samples_by_space(recording, "kiln")
    assert recording.share(spaces["guest-user"] / 499 * 1e9) == approx(shares[0], abs=0.1)
    names = {row["function"] for row in recording.rows("functions", tenant="kiln")}
    assert names & {"ip_defrag", "process_backlog", "__netif_receive_skb_core", "ip_rcv_core"}


@everywhere
def test_a_guests_address_that_cannot_be_read_is_not_stored(host):
    types = Path("/sys/kernel/btf/vmlinux")
    without_vcpu = host.new_path("btf")
    without_vcpu.write_bytes(types.read_bytes().replace(b"\0kvm_vcpu\0", b"\0kvm_xxxx\0"))
    hide = ["unshare", "-m", "sh", "-c", f'mount --bind {without_vcpu} {types} && exec "$@"', "sh"]
    host.vm("kiln", cpus=[host.cpu])
    recording = host.record("-F", 199, seconds=1, prefix=hide)
    spaces = samples_by_space(recording, "kiln")
    assert spaces["guest-kernel"] > sum(spaces.values()) / 2
    assert query(recording, "SELECT address FROM frame WHERE space LIKE 'guest-%'") == []


@both_samplers
def test_a_tracepoint_in_a_guests_interrupt_is_the_hosts(host, options):
    host.vm("kiln", cpus=[host.cpu])
    recording = host.record("-e", "timer:hrtimer_expire_entry", *options, seconds=0.5)
    assert set(samples_by_space(recording, "kiln")) == {"host-kernel"}


@both_samplers
@pytest.mark.parametrize(
    "modifier, spaces",
    [("G", {"guest-user"}), ("uH", {"host-user"}), ("u", {"guest-user", "host-user"})],
)
def test_a_clocks_samples_obey_its_modifiers(host, options, modifier, spaces):
    host.vm("kiln", cpus=[host.cpu])
    host.container("box", cpus=[host.cpu])
    recording = host.record("-F", HZ, "-e", f"cpu-clock:{modifier}", *options, seconds=0.5)
    assert {row["space"] for row in recording.rows("functions")} == spaces
    assert recording.rows("counters") == []


@everywhere
def test_a_precise_event_is_sampled_with_bpf_and_has_whole_stacks(host):
    host.container("box", cpus=[host.cpu])
    recording = host.record("-F", 199, "-e", "cpu-clock:p", seconds=1)
    assert query(recording, "SELECT value FROM meta WHERE key = 'sampler'") == [("bpf",)]
    samples = recording.row("tenants", tenant="box")["samples"]
    assert samples_by_space(recording, "box")["host-user"] > 0.8 * samples
    assert (
        recording.row("functions", tenant="box", function="main")["inclusive_samples"]
        > 0.8 * samples
    )
    assert query(recording, "SELECT address FROM frame WHERE address BETWEEN -4096 AND 0") == []


@pytest.fixture
def low_rate_limit():
    path = Path("/proc/sys/kernel/perf_event_max_sample_rate")
    usual = path.read_text()
    path.write_text("1000")
    yield 1000
    path.write_text(usual)


@everywhere
@both_samplers
def test_the_kernels_throttling_is_counted(host, low_rate_limit, options):
    host.container("box", cpus=[host.cpu])
    recording = host.record("-F", 5000, "-C", host.cpu, *options, seconds=1)
    samples = recording.total("processes", "samples")
    assert samples < 2 * low_rate_limit
    # It lets so many through in each tick, and a kernel has from 100 to 1000 ticks a second.
    assert samples / 12 < recording.quality("sampling_throttled") <= samples


def test_rings_shrink_to_the_memory_that_may_be_locked(host):
    host.container("box", cpus=[host.cpu])
    prefix = ["prlimit", "--memlock=0", "setpriv", "--bounding-set=-ipc_lock"]
    recording = host.record("--without", "bpf", "--call-graph", "dwarf", seconds=1, prefix=prefix)
    assert recording.row("functions", tenant="box", function="main")["inclusive_samples"] > 0
