"""The history of `serve` on a disk that fills, and its readings each second."""

import shlex
import subprocess
import time

import pytest
from harness.program import PATIENCE
from harness.recording import Recording
from harness.served import MIDNIGHT_S, busy_serve, check_busy_folder, quiet, run_of_serve
from harness.server import Server
from harness.stage import stage

pytestmark = pytest.mark.slow


@pytest.fixture
def small_disk():
    mounted = []

    def mount(path, size):
        path.mkdir(parents=True)
        subprocess.run(["mount", "-t", "tmpfs", "-o", f"size={size},mode=700", "none", path])
        mounted.append(path)
        assert path.is_mount()
        return path

    yield mount
    for path in mounted:
        subprocess.run(["umount", path], check=True)


def test_the_past_waits_for_room_on_the_disk(small_disk, tmp_path, capfd):
    filler = shlex.quote(str(small_disk(tmp_path / "folder/history", "2M") / "filler"))
    script = run_of_serve(4, MIDNIGHT_S) + quiet(400)
    script += (
        f'shell "! cat /dev/zero 2>&- >{filler}"\n{quiet(200)}shell "rm {filler}"\n{quiet(200)}'
    )
    folder = stage(tmp_path / "folder", script)
    assert capfd.readouterr().err.count("disk is full") == 1
    assert folder.row("tenants", tenant="db-02")["cpu_ns"] == 800 * 400 * 10**6


def test_a_disk_that_stays_full_keeps_all_that_was_written(small_disk, tmp_path):
    folder = small_disk(tmp_path / "folder", "6M")
    result = subprocess.run(
        ["prlimit", "--core=0", *busy_serve(folder, 16, 10, 86400)],
        capture_output=True,
        timeout=PATIENCE,
    )
    assert b"No space left" in result.stderr and any(folder.glob("history/*.data"))
    assert check_busy_folder(folder) > 600


def test_a_small_host_is_read_each_second_and_its_blame_is_not_cut(host):
    folder = host.new_path("flight")
    host.container("web", cpus=[host.cpu])
    host.container("batch", cpus=[host.cpu])
    server = Server(host, "--dir", folder, "-F", 0)
    time.sleep(3.5)
    metrics = server.metrics()
    server.stop()
    window = "--to", f"{metrics['virtprof_observed_seconds_total']:.9f}"
    assert len(Recording(folder).rows("timeline", *window, tenant="web")) > 1
    blamed = Recording(folder).row("steal", *window, victim="web", culprit="batch")["wait_ns"]
    assert metrics['virtprof_blame_seconds_total{victim="web",culprit="batch"}'] == blamed / 1e9
