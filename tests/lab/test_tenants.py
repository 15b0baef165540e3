"""Real libvirt guests and Docker containers, by their own names."""

import re

import pytest

pytestmark = pytest.mark.lab


def vcpus_by_qemu(lab, guest):
    """The host's TID of each vCPU, as libvirt gets it from QEMU's monitor."""
    listing = lab.virsh(f"qemu-monitor-command {guest.name} --hmp info cpus")
    return {int(n): int(tid) for n, tid in re.findall(r"CPU #(\d+): thread_id=(\d+)", listing)}


@pytest.fixture(scope="module")
def quiet(lab):
    return lab.record(seconds=2)


def test_guests_have_libvirts_names_uuids_and_threads(lab, quiet):
    listed = lab.run("virtprof list --threads --format json").rows
    assert {row["tenant"] for row in quiet.rows("tenants", kind="vm")} == set(
        lab.virsh("list --name").split()
    )
    for guest in lab.web, lab.db:
        tenant = quiet.row("tenants", tenant=guest.name)
        assert tenant["id"] == lab.virsh(f"domuuid {guest.name}").strip()
        threads = vcpus_by_qemu(lab, guest)
        recorded = quiet.rows("vcpus", tenant=guest.name)
        vcpus = [row for row in listed if row["tenant"] == guest.name and row["role"] == "vcpu"]
        assert {row["vcpu"]: row["host_tid"] for row in recorded} == threads
        assert {row["vcpu"]: row["host_tid"] for row in vcpus} == threads


def test_a_vhost_thread_belongs_to_its_guest(lab):
    # It is a kernel thread in Linux 6.1, and one of QEMU's own in 6.12.
    threads = map(str.split, lab.run("ps -eL -o tid= -o comm=").stdout.splitlines())
    tid = next(tid for tid, *name in threads if name == [f"vhost-{lab.db.pid}"])
    [row] = lab.run(f"virtprof which {tid} --format json").rows
    assert (row["tenant"], row["role"]) == ("db-02", "vhost")


def test_hung_daemons_cost_neither_figures_nor_names(lab):
    """They stay hung, so a recording that waited for them would never end."""
    lab.web.start(["spin"])
    lab.freeze("libvirtd")
    lab.freeze("docker")
    recording = lab.record(seconds=3, watch=[lab.web])

    assert {"web-01", "db-02"} == {row["tenant"] for row in recording.rows("tenants", kind="vm")}
    ran = recording.share(recording.row("vcpus", tenant="web-01")["run_ns"])
    assert ran == pytest.approx(recording.truth.run(lab.web), abs=0.02)
    assert "cache-01" in {row["tenant"] for row in lab.run("virtprof list --format json").rows}


class TestAContainerThatIsRemovedBeforeTheEnd:
    @pytest.fixture(scope="class")
    def container(self, lab):
        with lab.scene():
            yield lab.container("shop", ["spin"], cpus=[lab.cpu], options=["--user", "app"])

    @pytest.fixture(scope="class")
    def recording(self, lab, container):
        def run_then_remove():
            lab.await_cpu_time(container, seconds=8)
            container.stop()

        return lab.record("-F", 249, seconds=None, watch=[container], during=run_then_remove)

    def test_has_its_docker_name(self, container, recording):
        row = recording.row("tenants", tenant="shop")
        assert (row["kind"], row["runtime"], row["id"]) == ("container", "docker", container.id)

    def test_has_the_cpu_time_of_its_cgroup(self, container, recording):
        used = recording.share(recording.row("tenants", tenant="shop")["cpu_ns"])
        assert used == pytest.approx(recording.truth.usage(container), abs=0.02)

    def test_has_its_own_pids_and_users(self, container, recording):
        row = recording.row("processes", tenant="shop", process="spin")
        assert (row["host_pid"], row["pid"], row["user"]) == (container.pid, 1, "app")

    def test_has_its_functions(self, recording):
        alpha, beta = (
            recording.total("functions", "self_samples", tenant="shop", function=name)
            for name in ("hot_alpha", "hot_beta")
        )
        assert alpha + beta > 1600
        assert alpha / (alpha + beta) == pytest.approx(0.75, abs=0.05)
