"""Every kind of input reads the same through every kind of compression."""

import subprocess

import pytest
from harness.traces import CAPTURES, capture, imported

EXITS = ["--view", "exits", "--format", "json"]


def compress(program, data):
    return subprocess.run([program, "-1"], input=data, capture_output=True, check=True).stdout


@pytest.mark.parametrize("name", ["trace.txt", "trace-v7.dat", "kvmstat.perf.data"])
@pytest.mark.parametrize("program", ["gzip", "xz", "zstd"])
def test_a_compressed_trace_reads_from_a_file_or_a_pipe(virtprof, tmp_path, program, name):
    expected = virtprof("report", "-", *EXITS, input=capture(name)).rows
    packed = tmp_path / "packed"
    packed.write_bytes(compress(program, capture(name)))
    assert expected
    assert virtprof("report", packed, *EXITS).rows == expected
    assert virtprof("report", "-", *EXITS, input=packed.read_bytes()).rows == expected


@pytest.mark.parametrize("program", ["xz", "zstd"])
def test_cut_compressed_perf_data_keeps_its_samples(tmp_path, program):
    packed = compress(program, capture("kvm-record.perf.data"))
    half = imported(tmp_path, packed[: len(packed) * 3 // 4])
    assert 1000 < half.total("tenants", "samples") < 5030
    assert any("truncated" in warning for warning in half.warnings)


def test_kallsyms_may_be_compressed_with_zstd(tmp_path):
    packed = tmp_path / "kallsyms.zst"
    packed.write_bytes(compress("zstd", (CAPTURES / "web-01.kallsyms").read_bytes()))
    saved = imported(tmp_path, CAPTURES / "kvm-record.perf.data.gz", "--guestkallsyms", packed)
    assert "chacha_permute" in {row["function"] for row in saved.rows("functions")}
