"""The threads view, against the kernel's own counters."""

import pytest
from pytest import approx


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--without", "bpf"]], ids=["bpf", "schedstat"])
def test_a_thread_has_its_names_and_its_time(host, options):
    spin = host.process(["spin"])
    recording = host.record("-F", 0, *options, seconds=1.5, watch=[spin])
    row = recording.row("threads", host_tid=spin.pid)
    assert (row["process"], row["thread"], row["role"]) == ("spin", "spin", "task")
    assert recording.share(row["cpu_ns"]) == approx(recording.truth.run(spin), abs=0.1)
    assert recording.total("threads", "cpu_ns") == recording.total("tenants", "cpu_ns")
