"""`serve` on this kernel, as Prometheus, pprof and ill-behaved clients see it."""

import ctypes
import gzip
import json
import math
import re
import socket
import sqlite3
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing, suppress
from types import SimpleNamespace

import pytest
from harness import program
from harness.flight import saved_incidents
from harness.program import CHECKOUT, PATIENCE, VIRTPROF, wait_for
from harness.recording import Recording
from harness.server import Daemon, Prometheus, Server, fetch, folder_bytes
from harness.truth import cpu_times_ns, read_counters
from pytest import approx

pytestmark = pytest.mark.slow

CLONE_NEWNET = 0x40000000
OUTSIDE = "192.0.2.1"  # not loopback's, and only ever in a network namespace of a test's own
NOT_IN_THE_SCENE = (
    "guest_steal|disk|storage|network|exits|device|vcpu_run|quality|stall|blocked|indirect|unmapped"
    "|swapped|remote"
)


def as_in_the_unit():
    """A prefix that leaves a command only the capabilities of the systemd unit."""
    unit = (CHECKOUT / "deploy/virtprof.service").read_text()
    names = re.findall(r"CAP_(\w+)", " ".join(re.findall(r"(?m)^CapabilityBoundingSet=.*", unit)))
    kept = ",".join(f"+{name.lower()}" for name in names)
    return ["setpriv", "--no-new-privs", "--inh-caps=-all", f"--bounding-set=-all,{kept}"]


# It needs a quiet CPU, so it comes before `scene`, whose tenants last as long as the module.
@pytest.mark.extended
def test_a_burst_of_20_seconds_between_quiet_times_is_saved_and_outlives_a_restart(host):
    """The server has its usual settings, and the culprit is gone long before anyone looks."""
    folder = host.new_path("flight")
    vm = host.vm("web-01", cpus=[host.cpu])
    server = Server(host, "--dir", folder)
    earlier_wait_ns = read_counters(vm)["wait"]
    time.sleep(12)
    burst = host.container("burst", cpus=[host.cpu])
    burst.cgroup.weigh(8)
    time.sleep(20)
    stolen_ns = burst.cgroup.usage_ns()
    burst.stop()
    time.sleep(22)
    server.stop()

    # Other work on this machine may make an incident of its own, which the kernel must bear out.
    incidents = saved_incidents(folder)
    [path] = {incident.recording.path for incident in incidents if incident.culprit == "burst"}
    other_wait_ns = read_counters(vm)["wait"] - earlier_wait_ns - stolen_ns
    assert other_wait_ns > 100e6 or list((folder / "saved").iterdir()) == [path]
    before = path.read_bytes()
    Server(host, "--dir", folder).stop()
    assert path.read_bytes() == before

    saved = Recording(path)
    worst = saved.rows("steal", victim="web-01")[0]
    assert (worst["culprit"], worst["wait_ns"]) == ("burst", approx(stolen_ns, rel=0.05))
    hottest = saved.rows("functions", "--victim", "web-01")[0]
    assert (hottest["tenant"], hottest["function"]) == ("burst", "hot_alpha")
    for quiet in ("--to", "10"), ("--from", "41"):
        assert saved.row("tenants", *quiet, tenant="web-01")["cpu_ns"] > 0
        assert not saved.rows("steal", *quiet, culprit="burst")


@pytest.fixture(scope="module")
def scene(module_host):
    """The container `batch` takes most of a CPU from a VM and from another container."""
    host = module_host
    folder = host.new_path("flight")
    vm = host.vm("web-01", cpus=[host.cpu])
    host.container("batch", cpus=[host.cpu], uid=4711).cgroup.weigh(8)
    host.container('odd"name\\', cpus=[host.cpu])
    recorder = Server(host, "--dir", folder, "--interval", 1, prefix=as_in_the_unit())
    plain = Server(host)
    prometheus = Prometheus(host, [recorder, plain])
    yield SimpleNamespace(**locals())
    host.stop_all()


def test_promtool_accepts_the_metrics(scene):
    scene.plain.metrics_after(1)
    page = scene.plain.page()
    result = subprocess.run(
        ["promtool", "check", "metrics"], input=page.encode(), capture_output=True
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert r'virtprof_cpu_seconds_total{tenant="odd\"name\\",kind="container"}' in page


def test_counters_equal_the_recordings_views(scene):
    metrics = scene.recorder.metrics_after(1)
    live = Recording(scene.folder / "live.data")
    window = "--to", f"{metrics['virtprof_observed_seconds_total']:.9f}"
    row = live.row("tenants", *window, tenant="web-01")
    waits = [
        v for k, v in metrics.items() if k.startswith('virtprof_wait_seconds_total{tenant="web')
    ]
    assert metrics['virtprof_cpu_seconds_total{tenant="web-01",kind="vm"}'] == row["cpu_ns"] / 1e9
    assert sum(waits) == approx(row["wait_ns"] / 1e9, abs=1e-6) and sum(waits) > 0


def test_the_histogram_of_waits_equals_the_recordings_view(scene):
    metrics = scene.recorder.metrics_after(1)
    window = "--to", f"{metrics['virtprof_observed_seconds_total']:.9f}"
    row = Recording(scene.folder / "live.data").row("waits", *window, tenant="web-01", role="vcpu")
    prefix = 'virtprof_wait_duration_seconds_bucket{tenant="web-01",role="vcpu",le="'
    under = {float(k[len(prefix) : -2]): v for k, v in metrics.items() if k.startswith(prefix)}
    assert under[math.inf] == row["waits"] > 0
    for bound, count in under.items():
        assert (count > row["waits"] / 2) <= (bound * 1e9 >= row["wait_p50_ns"])
        assert (count < row["waits"] / 2) <= (bound * 1e9 <= row["wait_p50_ns"])


def test_pprof_reads_the_profile(scene, tmp_path):
    url = f"{scene.recorder.url}/debug/pprof/profile?seconds=2"
    command = ["go", "tool", "pprof", "-top", "-symbolize=none", "-tagfocus=tenant=batch", url]
    top = subprocess.run(
        ["env", f"PPROF_TMPDIR={tmp_path}", *command],
        capture_output=True,
        text=True,
        timeout=PATIENCE,
    )
    assert "hot_alpha" in top.stdout, top.stdout + top.stderr
    assert float(re.search(r"Duration: ([\d.]+)s", top.stdout)[1]) >= 1.8


def test_a_profile_has_idle_cpus_only_on_request(scene):
    def idle_ns():
        return sum(cpu_times_ns(cpu)[3] for cpu in scene.host.other_cpus)

    def has_idle_task(query):
        status, body = fetch(f"{scene.plain.url}/debug/pprof/profile?seconds=1{query}")
        assert status == 200
        return b"swapper" in gzip.decompress(body)

    before_ns, began_ns = idle_ns(), time.monotonic_ns()
    with ThreadPoolExecutor() as pool:
        plain, with_idle = pool.map(has_idle_task, ["", "&idle=1"])
    busy_ns = (time.monotonic_ns() - began_ns) * len(scene.host.other_cpus) - idle_ns() + before_ns
    # Unless the other CPUs were busy for most of a second, some of the profile's second was idle.
    assert not plain and (with_idle or busy_ns > 0.6e9)


def send_raw(server, request):
    """Gives the start of the answer, or nothing if the server hung up."""
    with socket.create_connection(("127.0.0.1", server.port), PATIENCE) as client:
        with suppress(ConnectionError):
            client.sendall(request)
            client.shutdown(socket.SHUT_WR)
            return client.recv(12)
    return b""


def test_bad_clients_do_not_stop_collection_and_counters_never_fall(scene):
    server = scene.recorder
    bad_requests = [
        b"\x00\xff\r\n\r\n",
        b"GET /" + b"a" * 100000 + b" HTTP/1.1\r\n\r\n",
        b"GET /metrics HTTP/1.1\r\n" + b"X: y\r\n" * 100000 + b"\r\n",
        b"POST /metrics HTTP/1.1\r\nHost: h\r\nContent-Length: 99999999999\r\n\r\n",
    ]

    def scrape(_):
        before, after = server.metrics(), server.metrics_after(2)
        counters = filter(re.compile(r"\w+_(total|bucket|sum|count)\b").match, before)
        return {name: (before[name], after[name]) for name in counters if name in after}

    with ExitStack() as stalled, ThreadPoolExecutor(10) as pool:
        for request in (b"", b"GET /metr", b"GET /metrics HTTP/1.1\r\nHost: h\r\n\r\n"):
            stalled.enter_context(socket.create_connection(("127.0.0.1", server.port))).send(
                request
            )
        scrapes = pool.map(scrape, range(10))
        for request in bad_requests:
            assert not send_raw(server, request).endswith(b"200")
        for pairs in scrapes:
            assert len(pairs) > 10 and all(before <= after for before, after in pairs.values())


@pytest.mark.parametrize(
    "path, status",
    [
        ("/", 200),
        ("/x", 404),
        ("/debug/pprof/profile?seconds=301", 400),
        ("/debug/pprof/profile?idle=no", 400),
    ],
)
def test_other_requests(scene, path, status):
    assert fetch(scene.plain.url + path)[0] == status


def fetch_beside(daemon, address, path):
    """From within the daemon's network namespace."""

    def enter_and_fetch():
        with open(f"/proc/{daemon.process.pid}/ns/net") as namespace:
            assert ctypes.CDLL(None).setns(namespace.fileno(), CLONE_NEWNET) == 0
        return fetch(f"http://{address}:{daemon.port}{path}")

    with ThreadPoolExecutor(1) as thread:
        return thread.submit(enter_and_fetch).result()


@pytest.mark.parametrize("options", [[], ["--share-stacks"]], ids=["kept", "shared"])
def test_stacks_leave_loopback_only_on_request(host, options):
    script = f'ip link set lo up && ip address add {OUTSIDE}/32 dev lo && exec "$@"'
    command = ["unshare", "--net", "sh", "-c", script, "sh", VIRTPROF, "serve", "--listen", ":0"]
    server = Daemon(host, [*command, *options], r"Serving on http://0.0.0.0:(\d+)\n")
    profile = "/debug/pprof/profile?seconds=1"

    assert fetch_beside(server, OUTSIDE, "/metrics")[0] == 200
    status, body = fetch_beside(server, OUTSIDE, profile)
    if not options:
        assert status == 403 and b"--share-stacks" in body
        status, body = fetch_beside(server, "127.0.0.1", profile)
    assert status == 200 and b"samples" in gzip.decompress(body)


def test_the_documented_query_names_the_culprit_on_both_servers(scene):
    [query] = re.findall(r"```promql\n(.*)\n```", (CHECKOUT / "docs/fleet.md").read_text())
    enough = (
        "min(count_over_time(virtprof_build_info[5m])) >= 4 and count(virtprof_build_info) == 2"
    )
    wait_for(lambda: scene.prometheus.query(enough), "scrapes", pause=0.3)
    assert scene.prometheus.query(query)[0]["metric"]["culprit"] == "batch"
    each = scene.prometheus.query(query.replace("topk", "topk by (instance) "))
    assert [result["metric"]["culprit"] for result in each] == ["batch", "batch"]


def test_every_query_of_the_dashboard_runs(scene):
    dashboard = (CHECKOUT / "deploy/grafana/fleet.json").read_text()
    alerts = (CHECKOUT / "deploy/prometheus/alerts.yml").read_text()
    page = scene.plain.page()
    for name, part in re.findall(r"(virtprof_\w+?)(_bucket|_count)?\b", dashboard + alerts):
        assert f"# TYPE {name} {'histogram' if part else ''}" in page

    dashboard = re.sub(r"\$host|\$tenant", ".*", dashboard).replace("$__rate_interval", "1m")
    dashboard = json.loads(dashboard)
    queries = [target["expr"] for panel in dashboard["panels"] for target in panel["targets"]]
    for variable in dashboard["templating"]["list"][1:]:
        queries.append(re.fullmatch(r"label_values\((.*), \w+\)", variable["query"])[1])
    for query in queries:
        scene.prometheus.query(query)
        # The scene has only waits for a CPU, and this KVM may trace no exits.
        if not re.search(NOT_IN_THE_SCENE, query):
            wait_for(lambda: scene.prometheus.query(query), query, pause=0.3)


def test_a_second_server_cannot_take_the_folder(scene):
    options = ["--listen", "127.0.0.1:0", "--dir", scene.folder]
    assert "another virtprof" in program.run("serve", *options, status=1).stderr


def test_a_saved_burst_names_the_culprit_and_its_function_and_outlives_a_kill(scene):
    def check(path):
        saved = Recording(path)
        assert saved.rows("steal", victim="web-01")[0]["culprit"] == "batch"
        assert saved.rows("functions", "--victim", "web-01", function="hot_alpha", tenant="batch")
        assert "web-01" in {row["tenant"] for row in saved.rows("findings", severity="critical")}

    path = scene.recorder.await_log(r"Saved (.*)\n")[1]
    check(path)
    scene.recorder.process.kill()
    scene.recorder.process.wait()
    Server(scene.host, "--dir", scene.folder).stop()
    assert path in map(str, (scene.folder / "saved").iterdir())
    check(path)
    check(scene.folder / "previous.data")


def test_a_stuck_reader_does_not_break_the_cap(host):
    folder = host.new_path("flight")
    server = Server(host, "--dir", folder, "--max-size", 4, "--interval", 0.1, "-F", 0)
    server.metrics_after(0.1)

    def has_moved_on():
        assert folder_bytes(folder) <= 4 << 20
        return server.metrics().get('virtprof_quality_total{what="readers_left_behind"}')

    def hold_open():
        reader = sqlite3.connect(folder / "live.data", isolation_level=None)
        reader.execute("BEGIN")
        return reader, reader.execute("SELECT count(*) FROM interval").fetchall()

    reader, intervals = hold_open()
    with closing(reader):
        wait_for(has_moved_on, "the journal to be left behind", pause=0.1)
        assert reader.execute("SELECT count(*) FROM interval").fetchall() == intervals
    seconds = server.metrics_after(0.3)["virtprof_observed_seconds_total"]
    server.stop()
    assert Recording(folder / "live.data").duration_ns >= int(seconds * 1e9) - 1
