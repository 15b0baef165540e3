"""Through sudo, root writes where it is told, and nowhere that the user's links would lead it."""

import os
import shutil
import sqlite3
import struct
import subprocess
import tempfile
from contextlib import closing
from pathlib import Path

import pytest

from harness import program
from harness.program import DATA
from harness.scenes import contended, scene
from harness.stage import stage

pytestmark = pytest.mark.skipif(os.geteuid() != 0, reason="it is about what root does")

USER, OTHER = 60001, 60002
SUDO = {**os.environ, "SUDO_UID": str(USER), "SUDO_GID": str(USER)}
TRACE = DATA / "captures" / "trace.txt.gz"
WRITERS = {
    "export": ["export", "../data", "--format", "folded", "-o"],
    "import": ["import", TRACE, "-o"],
    "record": ["record", "-d", "0.1", "-o"],
}


class Machine:
    """Root's folder, with a recording, the user's home, and a vault that only root may enter."""

    def __init__(self, root):
        root.chmod(0o755)
        self.root, self.home, self.vault = root, root / "home", root / "vault"
        self.home.mkdir()
        os.chown(self.home, USER, USER)
        self.vault.mkdir(0o700)
        self.data = stage(root / "data", scene() + contended(1)).path
        self.secret = Path(shutil.copy(self.data, self.vault / "secret"))

    def sudo(self, *arguments, **options):
        return program.run(*arguments, **{"cwd": self.home, "env": SUDO, **options})

    def plant(self, name, target, owner=USER):
        os.symlink(target, self.home / name)
        os.lchown(self.home / name, owner, owner)

    def own_recording(self, journal="DELETE"):
        path = Path(shutil.copy(self.data, self.home / "mine"))
        with closing(sqlite3.connect(path)) as database:
            database.execute(f"PRAGMA journal_mode = {journal}")
        os.chown(path, USER, USER)
        return path

    def look_into_vault(self):
        return {
            path.name: (path.stat().st_ino, path.stat().st_uid, path.read_bytes())
            for path in self.vault.iterdir()
        }


@pytest.fixture
def machine():
    # The user cannot enter pytest's own folders.
    with tempfile.TemporaryDirectory() as root:
        yield Machine(Path(root))


@pytest.fixture
def guarded(machine):
    """The same, and nothing in the vault may change."""
    before = machine.look_into_vault()
    yield machine
    assert machine.look_into_vault() == before


@pytest.mark.parametrize("command", WRITERS)
@pytest.mark.parametrize("output", ["to-file", "to-folder/secret", "to-folder/new", "../roots/new"])
def test_the_users_link_is_refused_anywhere_in_the_path(guarded, command, output):
    guarded.plant("to-file", guarded.secret)
    guarded.plant("to-folder", guarded.vault)
    os.symlink(guarded.home / "to-folder", guarded.root / "roots")
    result = guarded.sudo(*WRITERS[command], output, status=1)
    assert output in result.stderr and "link" in result.stderr and "hint: " in result.stderr


def test_a_link_of_roots_that_the_user_could_have_moved_is_refused(guarded):
    guarded.plant("moved", guarded.vault, owner=0)
    (guarded.home / "roots").mkdir()
    guarded.plant("roots/link", guarded.vault, owner=0)
    guarded.sudo(*WRITERS["import"], "moved/new", status=1)
    guarded.sudo(*WRITERS["import"], "roots/link/new", status=1)


def test_a_link_in_a_sticky_folder_is_followed_only_if_it_is_roots(machine):
    os.chown(machine.home, 0, 0)
    machine.home.chmod(0o1777)
    machine.plant("users", machine.vault)
    machine.plant("roots", machine.vault, owner=0)
    machine.sudo(*WRITERS["import"], "users/a", status=1)
    machine.sudo(*WRITERS["import"], "roots/b")
    assert set(machine.look_into_vault()) == {"secret", "b"}


def test_export_leaves_a_block_device_behind_the_users_link_alone(guarded):
    image = guarded.root / "image"
    image.write_bytes(bytes(1 << 16))
    device = subprocess.check_output(["losetup", "--find", "--show", image], text=True).strip()
    try:
        guarded.plant("out", device)
        result = guarded.sudo(*WRITERS["export"], "out", status=None)
        assert not any(Path(device).read_bytes()) and result.status == 1
    finally:
        subprocess.run(["losetup", "--detach", device], check=True)


@pytest.mark.parametrize("command", WRITERS)
def test_the_users_pipe_is_refused_without_waiting(guarded, command):
    os.mkfifo(guarded.home / "pipe")
    os.chown(guarded.home / "pipe", USER, USER)
    assert "not a regular file" in guarded.sudo(*WRITERS[command], "pipe", status=1).stderr


@pytest.mark.parametrize("command", ["export", "import"])
def test_nothing_is_written_through_a_hard_link(guarded, command):
    os.link(guarded.secret, guarded.home / "out")
    guarded.sudo(*WRITERS[command], "out")
    assert (guarded.home / "out").stat().st_uid == USER


def test_symbolize_changes_only_what_was_not_planted(guarded):
    guarded.plant("soft", guarded.secret)
    guarded.plant("folder", guarded.vault)
    os.link(guarded.secret, guarded.home / "hard")
    for path in "soft", "folder/secret", "hard":
        assert "another user could have" in guarded.sudo("symbolize", path, status=1).stderr
    os.symlink(guarded.own_recording(), guarded.root / "roots")
    guarded.sudo("symbolize", guarded.root / "roots")


@pytest.mark.parametrize("command", ["report", "symbolize"])
@pytest.mark.parametrize("suffix", ["-wal", "-shm", "-journal"])
@pytest.mark.parametrize("link", [os.link, os.symlink])
def test_a_side_file_is_no_way_to_roots_files(guarded, command, suffix, link):
    link(guarded.secret, f"{guarded.own_recording('WAL')}{suffix}")
    guarded.sudo(command, "mine", status=None)


def test_a_journal_cannot_have_root_remove_a_file(guarded):
    """SQLite's file format: a header, and at the end the name of a super-journal."""
    path, magic, name = guarded.own_recording(), bytes.fromhex("d9d505f920a163d7"), guarded.secret
    header = magic + struct.pack(">5I", 0, 0, path.stat().st_size // 4096, 512, 4096)
    trailer = bytes(name) + struct.pack(">2I", len(bytes(name)), sum(bytes(name))) + magic
    Path(f"{path}-journal").write_bytes(header.ljust(516, b"\0") + trailer)
    os.chown(f"{path}-journal", USER, USER)
    guarded.sudo("symbolize", "mine", status=None)


def test_reading_through_the_users_link_makes_no_side_files(machine):
    shutil.move(machine.own_recording("WAL"), machine.secret)
    machine.plant("latest", machine.secret)
    assert "web-01" in machine.sudo("report", "latest").stdout
    assert set(machine.look_into_vault()) == {"secret"}


def test_side_files_that_root_makes_are_the_users(machine):
    machine.own_recording("WAL")
    assert "web-01" in machine.sudo("report", "mine").stdout
    assert {path.stat().st_uid for path in machine.home.iterdir()} == {USER}


def test_a_third_users_side_file_is_never_written(machine):
    machine.home.chmod(0o1777)
    trap = machine.home / "out-shm"
    trap.touch()
    os.chown(trap, OTHER, OTHER)
    with trap.open("rb") as held:
        machine.sudo(*WRITERS["import"], "out", status=None)
        assert held.read() == b"" and os.fstat(held.fileno()).st_uid == OTHER


def test_the_users_home_and_roots_own_paths_work(machine):
    os.symlink("vault", machine.root / "roots")
    os.symlink("/dev/null", machine.root / "null")
    (machine.home / "folder").mkdir()
    for output in "new", "folder/../new", machine.home / "folder/new", "../roots/new":
        cwd = machine.vault if output == "../roots/new" else machine.home
        machine.sudo(*WRITERS["import"], output, cwd=cwd)
        status = (cwd / output).stat()
        assert (status.st_uid, status.st_mode & 0o777) == (USER, 0o600)
    for output in "/dev/null", machine.root / "null":
        machine.sudo(*WRITERS["export"], output)
    for output in "/dev/stdout", "/dev/fd/1", "/proc/self/fd/1":
        assert "hot_alpha" in machine.sudo(*WRITERS["export"], output).stdout
    assert "hot_alpha" in machine.sudo(*WRITERS["export"], "/dev/stderr").stderr


def test_a_home_in_which_root_has_no_rights_works(machine):
    """As under root_squash."""
    machine.own_recording()
    machine.home.chmod(0o700)
    squashed = ["setpriv", "--bounding-set=-dac_override,-dac_read_search,-fowner,-chown"]
    for arguments in (
        [*WRITERS["import"], "mine"],
        ["symbolize", "mine"],
        ["export", machine.home / "mine.1", "-o", "page.html"],
    ):
        machine.sudo(*arguments, prefix=squashed)
    owners = {path.name: path.stat().st_uid for path in machine.home.iterdir()}
    assert owners == {"mine": USER, "mine.1": USER, "page.html": USER}


def test_the_users_link_is_refused_as_the_folder_of_serve_or_within_it(guarded):
    guarded.plant("folder", guarded.vault)
    guarded.plant("saved", guarded.vault)
    for folder in "folder", "folder/new", ".":
        result = guarded.sudo(
            "serve", "--listen", "127.0.0.1:0", "--dir", folder, status=1, timeout=30
        )
        assert "another user could have" in result.stderr
