"""The record command itself: its window, its file and its manners."""

import os
import pty
import shutil
import signal
import sqlite3
import subprocess
import sys
import tempfile
from contextlib import closing

import pytest

from harness.program import PATIENCE, VIRTPROF, wait_for
from harness.recording import Recording

NOBODY = 65534


def count_intervals(path):
    with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
        return database.execute("SELECT count(*) FROM interval").fetchone()[0]


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGTERM])
def test_a_signal_ends_a_recording_cleanly(host, how):
    recorder = host.start_recording()
    recorder.process.send_signal(how)
    recording = recorder.wait()
    assert not any("cut off" in warning for warning in recording.warnings)
    assert list(host.folder.glob("*.data*")) == [recording.path]


def test_a_command_runs_inside_the_window_and_ends_it(host, virtprof):
    path = host.new_path("data")
    command = ["sh", "-c", "ulimit -Sn; sleep 0.3; exit 3"]
    result = virtprof("record", "-o", path, "--", *command, prefix=["prlimit", "--nofile=777:"])
    assert result.stdout == "777\n"
    assert "sh exited with status 3" in result.stderr
    assert Recording(path).duration_ns >= 0.3e9


@pytest.mark.slow
def test_the_commands_time_is_not_counted_as_our_own(host, virtprof):
    path = host.new_path("data")
    burn = "import time\nwhile time.process_time() < 2: pass"
    virtprof("record", "-o", path, "-F", 0, "--", sys.executable, "-c", burn)
    assert 0 < Recording(path).quality("own_cpu_ns") < 2e9


def test_a_command_that_cannot_run_leaves_the_earlier_recording_in_place(host, virtprof):
    path = host.new_path("data")
    path.write_text("earlier")
    assert "no-such" in virtprof("record", "-o", path, "--", "no-such", status=1).stderr
    assert [file.read_text() for file in host.folder.iterdir()] == ["earlier"]


def test_the_file_is_private_to_the_user_behind_sudo_and_keeps_the_note(host, virtprof):
    sudo = {**os.environ, "SUDO_UID": "1234", "SUDO_GID": "2345"}
    virtprof("record", "-d0.1", "--note", "-v2 since Monday", env=sudo, cwd=host.folder)
    status = (host.folder / "virtprof.data").stat()
    assert (status.st_uid, status.st_gid, status.st_mode & 0o777) == (1234, 2345, 0o600)
    assert "-v2 since Monday" in virtprof("report", cwd=host.folder).stdout


@pytest.mark.slow
@pytest.mark.parametrize("how", [signal.SIGTERM, signal.SIGKILL])
def test_another_user_reads_a_copy_alike_in_a_folder_not_theirs(host, virtprof, how):
    host.container("job", cpus=[host.cpu])
    recorder = host.start_recording()
    wait_for(lambda: count_intervals(recorder.path) >= 2, "two intervals")
    recorder.process.send_signal(how)
    recorder.process.wait(PATIENCE)

    with tempfile.TemporaryDirectory() as folder:
        for file in (VIRTPROF, *host.folder.glob("*.data"), *host.folder.glob("*.data-wal")):
            os.chmod(shutil.copy(file, folder), 0o755)
        os.chmod(folder, 0o755)
        command = ["report", recorder.path.name, "--view", "tenants", "--format", "json"]
        theirs = subprocess.check_output(["./virtprof", *command], cwd=folder, user=NOBODY)
    assert b'"job"' in theirs and theirs == virtprof(*command, cwd=host.folder).raw


def test_progress_shows_only_on_a_terminal(host, virtprof):
    ours, theirs = pty.openpty()
    command = [VIRTPROF, "record", "-d", "0.1", "-o", host.new_path("data")]
    subprocess.run(command, stderr=theirs, check=True, timeout=PATIENCE)
    shown = b""
    while b"Wrote" not in shown:
        shown += os.read(ours, 65536)
    os.close(ours), os.close(theirs)
    assert b"Ctrl-C" in shown
    assert "Ctrl-C" not in virtprof(*command[1:]).stderr


@pytest.mark.slow
def test_the_bare_command_prints_one_screen_and_leaves_no_file(host, virtprof):
    for number in range(30):
        host.container(f"job-{number}", cpus=[host.cpu])
    before = set(host.folder.iterdir())
    terminal = {**os.environ, "COLUMNS": "80", "LINES": "24"}
    lines = virtprof("-d", 1, env=terminal, cwd=host.folder).stdout.splitlines()
    assert any("job-" in line for line in lines)
    wrapped = [line for line in lines if not line.startswith("    ")]  # A command stays whole.
    assert len(lines) <= 24 and max(map(len, wrapped)) <= 80
    assert set(host.folder.iterdir()) == before
