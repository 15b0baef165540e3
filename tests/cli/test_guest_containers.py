"""Naming a guest's containers and their code later, from a stand-in for the guest's root."""

import json
import os

import pytest

from harness.guest import frames, make_root
from harness.guest_containers import ALPHA, BETA, MTIME_S
from harness.guest_files import SPIN, stage_contained_file
from harness.recording import Recording
from harness.stage import stage

POD = {"sandbox-namespace": "prod", "sandbox-name": "shop-0", "container-name": "api"}
BUNDLE = {"annotations": {f"io.kubernetes.cri.{key}": value for key, value in POD.items()}}


@pytest.fixture
def symbolize(virtprof, tmp_path):
    """Process 7 was sampled in /app. A file that is SPIN has the time that was recorded."""

    def run(files, container_id=ALPHA, path="/app"):
        data, stamp = tmp_path / "data", (SPIN.stat().st_size, MTIME_S)
        stage_contained_file(data, stamp, 7, container_id, path)
        root = make_root(tmp_path / "root", files)
        for name in files:
            os.utime(root / name, (MTIME_S, MTIME_S))
        stderr = virtprof("symbolize", data, f"--guest-root=web={root}").stderr
        return Recording(data, stderr), frames(data, "web")[10][1]

    return run


@pytest.mark.parametrize(
    "path, contents, name",
    [
        (f"var/lib/docker/containers/{ALPHA}/config.v2.json", {"Name": "/shop"}, "shop"),
        (
            f"run/containerd/io.containerd.runtime.v2.task/k8s.io/{ALPHA}/config.json",
            BUNDLE,
            "prod/shop-0/api",
        ),
        (
            "var/lib/containers/storage/overlay-containers/containers.json",
            [{"id": ALPHA, "names": ["pod"]}],
            "pod",
        ),
        (f"var/lib/docker/containers/{BETA}/config.v2.json", {"Name": "/other"}, ALPHA[:12]),
    ],
    ids=["docker", "kubernetes", "podman", "unknown"],
)
def test_a_container_has_its_runtimes_name(symbolize, path, contents, name):
    recording, _ = symbolize({path: json.dumps(contents)})
    assert recording.row("processes", process="app")["container"] == name


def test_a_file_is_found_through_any_process_of_its_container(symbolize):
    files = {"proc/9/cgroup": f"0::/system.slice/docker-{ALPHA}.scope\n", "proc/9/root/app": SPIN}
    assert symbolize(files)[1] == "hot_beta"


def test_neither_the_guests_file_nor_another_containers_is_taken_for_it(symbolize):
    files = {"app": SPIN, "proc/9/cgroup": f"0::/docker/{BETA}\n", "proc/9/root/app": SPIN}
    recording, function = symbolize(files)
    assert function is None
    assert f"/app of the container {ALPHA[:12]} gives no names: none of its" in recording.stderr


@pytest.mark.parametrize("path", ["app", "/usr/bin/app"], ids=["deleted", "replaced"])
def test_a_file_that_has_lost_its_path_is_found_through_its_process(symbolize, path):
    files = {"proc/7/maps": "00401000-00480000 r-xp 00001000 fe:01 5 /usr/bin/app (deleted)\n"}
    files.update({"proc/7/map_files/401000-480000": SPIN, "usr/bin/app": "another"})
    recording, function = symbolize(files, None, path)
    assert function == "hot_beta" and "warning" not in recording.stderr


def test_code_without_a_file_is_named_by_its_own_processs_jit_map(virtprof, tmp_path):
    lines = ["tenant id=2 name=web key=web kind=vm"]
    for pid in 7, 8:
        lines += [
            f"module id={pid} tenant=2 name=[anon] path=[anon] pid={pid}",
            f"frame id={pid} space=guest-user module={pid} address={0x1000 + pid} file_offset=0",
        ]
    data = stage(tmp_path / "data", "\n".join([*lines, "seconds 1"])).path
    root = make_root(
        tmp_path / "root", {f"tmp/perf-{pid}.map": f"1000 80 of_{pid}\n" for pid in (7, 8)}
    )
    virtprof("symbolize", data, f"--guest-root=web={root}")
    assert frames(data, "web") == {0x1007: ("[jit]", "of_7", 1), 0x1008: ("[jit]", "of_8", 1)}
