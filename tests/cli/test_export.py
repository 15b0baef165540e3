"""Exports of a staged recording, read by the programs that they are for. See test_page.py too."""

import re
import subprocess
from collections import Counter

import pytest

from harness.pprof import Profile
from harness.program import PATIENCE
from harness.rack import HOST, HOSTILE
from harness.stage import stage, word


@pytest.fixture
def recording(tmp_path):
    return stage(tmp_path / "a.data", HOST.format(vm="web-01", process="job", function="hot_alpha"))


@pytest.fixture
def hostile(tmp_path):
    name = word(HOSTILE)
    return stage(tmp_path / "b.data", HOST.format(vm=name, process=name, function=name))


def pprof(*arguments):
    command = ["go", "tool", "pprof", "-sample_index=samples", *arguments]
    return subprocess.check_output(command, text=True, timeout=PATIENCE, stderr=subprocess.STDOUT)


def test_folded_stacks_run_from_tenant_to_leaf(virtprof, recording):
    assert virtprof("export", recording.path, "--format", "folded").stdout.splitlines() == [
        "batch;job;main;hot_alpha 360",
        "batch;job;main;hot_beta 120",
        "web-01;qemu;[guest];[unknown] 100",
        "web-01;qemu;[guest];chacha_permute_[k] 300",
        "web-01;qemu;kvm_emulate_io_[k] 50",
    ]


def test_tenants_of_one_name_stay_apart_in_folded_stacks(virtprof, tmp_path):
    twins = stage(tmp_path / "a.data", HOST.format(vm="batch", process="job", function="f"))
    lines = virtprof("export", twins.path, "--format", "folded").stdout.splitlines()
    assert {line.split(";")[0] for line in lines} == {"container/batch", "vm/1"}


def test_a_container_inside_a_guest_is_a_frame_and_a_label(virtprof, tmp_path):
    script = HOST.format(vm="web-01", process="job", function="f")
    path = stage(tmp_path / "a.data", script.replace("qemu", "nginx container=shop")).path
    assert (
        "web-01;shop;nginx;kvm_emulate_io_[k] 50"
        in virtprof("export", path, "--format=folded").stdout
    )
    virtprof("export", path, "-o", tmp_path / "a.pb.gz")
    focus = "-tagfocus=container=shop", "-tagignore=tenant=shop"
    assert "accounting for 450," in pprof("-top", *focus, tmp_path / "a.pb.gz")


def test_exports_obey_the_filters(virtprof, recording):
    filters = ["--tenant", "ba*", "--from", 2, "--to", 4]
    lines = virtprof("export", recording.path, "--format", "folded", *filters).stdout.splitlines()
    assert lines == ["batch;job;main;hot_alpha 72", "batch;job;main;hot_beta 24"]


def test_pprof_agrees_with_the_functions_view(virtprof, recording, tmp_path):
    profile = tmp_path / "a.pb.gz"
    virtprof("export", recording.path, "-o", profile)
    top = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+)$", pprof("-top", profile), re.M)
    assert {name: (int(flat), int(cumulative)) for flat, cumulative, name in top} == {
        row["function"]: (row["self_samples"], row["inclusive_samples"])
        for row in recording.rows("functions")
    }
    assert sum(int(flat) for flat, _, _ in top) == 930
    assert "accounting for 450," in pprof("-top", "-tagfocus=tenant=web-01", profile)


def test_pprof_ids_come_in_order_as_parca_demands(virtprof, recording):
    profile = Profile(virtprof("export", recording.path, "--format", "pprof").raw)
    assert len(profile.function_ids) > 3
    for ids in profile.mapping_ids, profile.location_ids, profile.function_ids:
        assert ids == list(range(1, len(ids) + 1))


def test_hostile_names_stay_single_frames(virtprof, hostile):
    lines = virtprof("export", hostile.path, "--format", "folded").raw.decode().splitlines()
    assert Counter(line.count(";") for line in lines) == {3: 4, 2: 1}
    assert all(line.isprintable() for line in lines)


def test_an_export_never_overwrites_a_file(virtprof, recording, tmp_path):
    (tmp_path / "out").write_text("earlier")
    result = virtprof("export", recording.path, "--format", "folded", "-o", tmp_path / "out")
    assert f"{tmp_path}/out.1" in result.stderr
    assert (tmp_path / "out.1").read_text() == "earlier"


def test_an_export_does_not_take_the_place_of_its_recording(virtprof, recording):
    result = virtprof("export", recording.path, "--format=html", "-o", recording.path, status=2)
    assert "both the input and the output" in result.stderr


@pytest.mark.parametrize(
    "options, status, cause",
    [
        (["--format", "pprf"], 2, "pprof"),
        ([], 2, "--format"),
        (["--format", "html", "-o", "/dev/full"], 1, "No space left"),
        (["--format", "html", "-o", "/proc/nowhere/a.html"], 1, "cannot create"),
    ],
)
def test_a_bad_export_names_its_cause(virtprof, recording, options, status, cause):
    assert cause in virtprof("export", recording.path, *options, status=status).stderr
