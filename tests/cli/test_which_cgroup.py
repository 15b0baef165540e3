"""`which --cgroup` goes by the text of a path."""

import pytest

from harness.program import DATA

A, B = "a1" * 32, "b2" * 32


def read_cases():
    lines = (DATA / "cgroup-paths.tsv").read_text().splitlines()
    return [line.split("\t")[:4] for line in lines if not line.startswith("#")]


@pytest.fixture
def classify(virtprof):
    def run(path):
        [row] = virtprof("which", "--cgroup", path, "--format", "json").rows
        return row

    return run


@pytest.mark.parametrize("path, kind, runtime, identity", read_cases())
def test_path_is_classified_from_any_cgroup_namespace(classify, path, kind, runtime, identity):
    for spelling in (path, "/../.." + path):
        row = classify(spelling)
        assert (row["kind"], row["runtime"], row["id"] or "-") == (kind, runtime, identity)


def test_container_without_a_name_goes_by_twelve_digits(classify):
    assert classify(f"/docker/{A}")["tenant"] == A[:12]


def test_inner_container_has_the_outer_as_parent(classify):
    row = classify(f"/docker/{A}/docker/{B}")
    assert (row["id"], row["parent"]) == (B, A[:12])


def test_libvirt_leaf_gives_the_role_and_vcpu(classify):
    row = classify(r"/machine.slice/machine-qemu\x2d4\x2dledger.scope/libvirt/vcpu12")
    assert (row["role"], row["vcpu"]) == ("vcpu", 12)


def test_cri_o_monitor_is_not_the_container(classify):
    row = classify(f"/kubepods.slice/kubepods-pod1_2.slice/crio-conmon-{A}.scope")
    assert (row["kind"], row["runtime"]) == ("service", "cri-o")


@pytest.mark.parametrize(
    "child",
    [
        r"machine.slice/machine-qemu\x2d4\x2dweb.scope",
        "qemu.slice/417.scope",
        "system.slice/sshd.service",
        "lxc.monitor.web",
    ],
)
def test_container_cannot_pose_as_a_vm_or_a_service(classify, child):
    row = classify(f"/lxc.payload.evil/{child}")
    assert (row["tenant"], row["kind"]) == ("evil", "container")


def test_container_cannot_pose_as_another(classify):
    row = classify("/lxc.payload.evil/lxc.payload.web")
    assert (row["tenant"], row["parent"]) == ("evil/web", "evil")


def test_user_cannot_pose_as_a_vm(classify):
    path = r"/user.slice/user-7.slice/user@7.service/machine-qemu\x2d4\x2dweb.scope"
    assert classify(path)["kind"] == "host"


@pytest.mark.parametrize(
    "arguments", [[], ["web"], ["0"], ["web:"], ["1", "2"], ["1", "--cgroup", "/"], ["9" * 30]]
)
def test_bad_arguments_are_a_usage_error(virtprof, arguments):
    assert "PID" in virtprof("which", *arguments, status=2).stderr
