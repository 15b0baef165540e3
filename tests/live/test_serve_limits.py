"""`serve` when samples come far faster than its cap allows, and when its clients are greedy."""

import os
import re
import select
import signal
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from types import SimpleNamespace

import pytest
from harness.pprof import Profile
from harness.program import PATIENCE, wait_for
from harness.recording import Recording
from harness.server import Server, fetch, folder_bytes
from pytest import approx

pytestmark = pytest.mark.slow

CAP_MIB = 8
NOBODY = 65534
PROFILE = "/debug/pprof/profile?seconds="


def test_counters_and_a_profile_are_whole_at_any_rate_with_no_folder(host):
    server = Server(host, "-F", 10000, "--interval", 1)
    maze = host.container("maze", ["maze"], cpus=[host.cpu])
    status, body = fetch(f"{server.url}{PROFILE}5")
    assert status == 200, body
    profile = Profile(body)
    assert profile.duration_ns >= 4.8e9
    assert len(profile.samples) <= 16000 and profile.size <= 4 << 20

    os.kill(maze.pid, signal.SIGSTOP)
    counted = server.metrics_after(1)['virtprof_cpu_seconds_total{tenant="maze",kind="container"}']
    assert counted == approx(maze.cgroup.usage_ns() / 1e9, rel=0.05)


@pytest.fixture(scope="module")
def incident(module_host):
    """`maze` starves `web`, and would fill the live recording several times a second."""
    host = module_host
    folder, sizes = host.new_path("flight"), []
    server = Server(host, "--dir", folder, "--max-size", CAP_MIB, "-F", 10000, "--interval", 1)
    web = host.container("web", cpus=[host.cpu])
    maze = host.container("maze", ["maze"], cpus=[host.cpu])
    maze.cgroup.weigh(8)

    def measure():
        sizes.append(folder_bytes(folder))
        return re.search(r"Saved (.*)\n", server.stderr)

    path = wait_for(measure, "an incident", pause=0.1)[1]
    for _ in range(40):
        time.sleep(0.1)
        measure()
    for tenant in web, maze:
        os.kill(tenant.pid, signal.SIGSTOP)
    metrics = server.metrics_after(1)
    true_seconds = maze.cgroup.usage_ns() / 1e9
    server.stop()
    host.stop_all()
    return SimpleNamespace(**locals())


def test_counters_are_whole_under_a_small_cap(incident):
    counted = incident.metrics['virtprof_cpu_seconds_total{tenant="maze",kind="container"}']
    assert counted == approx(incident.true_seconds, rel=0.05)


def test_the_cap_holds_at_any_rate(incident):
    assert max(incident.sizes) <= CAP_MIB << 20
    assert (incident.folder / "live.data").stat().st_size <= (CAP_MIB << 20) / 8


def test_a_saved_incident_has_the_window_that_it_was_saved_for(incident):
    saved = Recording(incident.path)
    with closing(sqlite3.connect(f"file:{incident.path}?mode=ro", uri=True)) as database:
        [(note,)] = database.execute("SELECT value FROM meta WHERE key = 'note'")
        [(first_ns, last_ns)] = database.execute("SELECT min(start_ns), max(end_ns) FROM interval")
    start, end = re.search(r"--from ([\d.]+) --to ([\d.]+)", note).groups()
    assert first_ns / 1e9 <= float(start) + 0.5 and last_ns / 1e9 >= float(end) + 3
    window = "--from", start, "--to", end
    assert saved.rows("steal", *window, victim="web")[0]["culprit"] == "maze"
    assert saved.rows("functions", *window, "--victim", "web", function="hot_centre")
    assert saved.row("quality", what="samples_thinned")["count"] > 0
    assert any("thinned" in warning for warning in saved.warnings)


def test_thinned_samples_follow_the_cpu_time_of_each_window(incident):
    """Some 40 of maze's are kept in a window at the least, so chance moves them by a sixth."""
    saved = Recording(incident.path)
    for start in 2, 6:
        row = saved.row("tenants", "--from", start, "--to", start + 4, tenant="maze")
        assert row["samples"] == approx(row["cpu_ns"] / 1e9 * 10000, rel=0.7)


def test_quick_restarts_keep_the_run_before_them(incident):
    run = (incident.folder / "live.data").read_bytes()
    for _ in range(3):
        Server(incident.host, "--dir", incident.folder, "--max-size", CAP_MIB).stop()
    assert run in [path.read_bytes() for path in incident.folder.glob("previous*.data")]


@pytest.mark.parametrize("link", ["flight", "flight/saved"])
def test_another_users_link_is_not_followed(host, virtprof, link):
    home, target = host.new_path("home"), host.new_path("private")
    target.mkdir(0o700)
    (home / link).parent.mkdir(parents=True)
    (home / link).symlink_to(target)
    for path in {home, (home / link).parent, home / link}:
        os.lchown(path, NOBODY, NOBODY)
    result = virtprof("serve", "--listen", "127.0.0.1:0", "--dir", home / "flight", status=1)
    assert "link" in result.stderr and not list(target.iterdir())


@pytest.fixture(scope="module")
def server(module_host):
    server = Server(module_host)
    yield server
    server.stop()


def connect(server, uid=0):
    """A socket is its maker's."""
    os.seteuid(uid)
    try:
        return socket.create_connection(("127.0.0.1", server.port), PATIENCE)
    finally:
        os.seteuid(0)


def status_of(client, path):
    client.sendall(f"GET {path} HTTP/1.0\r\n\r\n".encode())
    return client.recv(12, socket.MSG_WAITALL)[9:]


def test_a_user_who_holds_connections_loses_only_their_own(server):
    with ExitStack() as held:
        early = held.enter_context(connect(server))
        for _ in range(300):
            held.enter_context(connect(server, NOBODY)).send(b"GET /metr")
        for uid in 0, NOBODY:
            assert status_of(held.enter_context(connect(server, uid)), "/metrics") == b"200"
        assert status_of(early, "/metrics") == b"200"


def test_profiles_end_when_their_clients_hang_up(server):
    def ask():
        with connect(server) as client:
            return status_of(client, f"{PROFILE}1")

    with ExitStack() as held:
        clients = [held.enter_context(connect(server)) for _ in range(5)]
        for client in clients:
            client.sendall(f"GET {PROFILE}300 HTTP/1.0\r\n\r\n".encode())
        [refused], _, _ = select.select(clients, [], [], PATIENCE)
        assert refused.recv(12).endswith(b"429")
    wait_for(lambda: ask() == b"200", "a free place", pause=0.2)


def status_from(prefix, server):
    """Of a profile that bash asks for."""
    ask = f"exec 3<>/dev/tcp/127.0.0.1/{server.port}; printf 'GET {PROFILE}1 HTTP/1.0\\r\\n\\r\\n' >&3"
    command = [*map(str, prefix), "bash", "-c", f"{ask}; head -n1 <&3"]
    return subprocess.check_output(command, timeout=PATIENCE).split()[1]


@pytest.fixture
def strangers(host):
    """Prefixes that run a command as another user, or as root in a container on our network."""
    root = host.new_path("root")
    root.mkdir()
    enter = (
        f"mount -t tmpfs none {root} && cd {root} && mkdir usr && mount --rbind /usr usr"
        ' && ln -s usr/bin usr/lib usr/lib64 . && exec chroot . "$@"'
    )
    return [
        ["setpriv", f"--reuid={NOBODY}", f"--regid={NOBODY}", "--clear-groups"],
        ["unshare", "--pid", "--fork"],
        ["unshare", "--mount", "sh", "-c", enter, "sh"],
    ]


def test_only_root_on_the_host_gets_stacks(server, strangers):
    assert [status_from(prefix, server) for prefix in strangers] == [b"403"] * 3
    as_a_service = ["unshare", "--mount"]
    assert status_from(as_a_service, server) == b"200"


def test_shared_stacks_go_to_everyone(host, strangers):
    server = Server(host, "--share-stacks")
    with ThreadPoolExecutor() as pool:
        assert list(pool.map(lambda prefix: status_from(prefix, server), strangers)) == [b"200"] * 3
