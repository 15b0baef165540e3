"""Modules and CPUs that come and go under the sampler. Only the lab has either to spare."""

import time

import pytest

from harness.programs import query
from harness.samples import sampled_code

pytestmark = [pytest.mark.lab, pytest.mark.variants("default", "linux-6.12")]

HASHES = "md4", "rmd160"

# Loads two modules by turns, and works in each under its name. It prints where each lay.
# Each stays for a while, since one that goes before the emulator has read kallsyms has no names.
TAKE_TURNS = f"""
import socket, subprocess, time
from pathlib import Path
for name in {HASHES} * 3:
    Path("/proc/self/comm").write_text(name)
    subprocess.run(["modprobe", name], check=True)
    print(name, Path(f"/sys/module/{{name}}/sections/.text").read_text().strip())
    with socket.socket(socket.AF_ALG, socket.SOCK_SEQPACKET) as algorithm:
        algorithm.bind(("hash", name))
        with algorithm.accept()[0] as job:
            end = time.monotonic() + 1.5
            while time.monotonic() < end:
                job.send(bytes(1 << 16))
    time.sleep(2)
    subprocess.run(["rmmod", name], check=True)
"""


def test_a_module_never_gets_the_names_of_another_at_its_address(lab):
    lab.run("modprobe algif_hash")
    lab.undo.append(lambda: lab.run(["rmmod", *HASHES, "algif_hash", "af_alg"], status=None))
    lines = []
    recording = lab.record(
        seconds=0,
        during=lambda: lines.extend(lab.run(["python3", "-c", TAKE_TURNS]).stdout.splitlines()),
    )
    places = [{line.split()[1] for line in lines if line.startswith(name)} for name in HASHES]
    assert places[0] & places[1]
    for name, other in HASHES, reversed(HASHES):
        code = sampled_code(recording, name)
        assert [each for each in code if each[0] == f"[{other}]"] == []
        own = [count for (_, function), count in code.items() if name in (function or "")]
        assert sum(own) > code.total() / 4


@pytest.mark.parametrize("options", [(), ("--without", "bpf")], ids=["bpf", "perf"])
def test_a_cpu_is_sampled_again_when_it_comes_back(lab, options):
    switch = f"/sys/devices/system/cpu/cpu{lab.cpu}/online"
    lab.undo.append(lambda: lab.write(switch, "1"))
    ran_ns = []

    def replug_and_spin():
        lab.run(f"echo 0 >{switch}; echo 1 >{switch}")
        time.sleep(1)
        job = lab.start(["spin"], cpus=[lab.cpu])
        lab.await_cpu_time(job, 2)
        job.signal("STOP")
        ran_ns.append(int(lab.read(f"/proc/{job.pid}/schedstat").split()[0]))

    recording = lab.record(*options, seconds=0, during=replug_and_spin)
    code = sampled_code(recording, "spin")
    assert code.total() / 99 == pytest.approx(ran_ns[0] / 1e9, rel=0.2)
    assert code["spin", "hot_alpha"] > code.total() / 2


@pytest.mark.parametrize(
    "options", [(), ("-e", "sched:sched_switch"), ("--guest-memory=none",)], ids=" ".join
)
def test_the_verifier_takes_each_of_the_samplers_programs(lab, options):
    recording = lab.record(*options, seconds=0.2)
    assert query(recording, "SELECT value FROM meta WHERE key = 'sampler'") == [("bpf",)]
