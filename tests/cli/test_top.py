"""top on staged recordings, driven in tmux. harness/scenes.py has the figures of one second."""

import csv
import io
import json
import re

import pytest

from harness import served
from harness.scenes import calm, contended, crowd, frozen, hostile_scene, scene
from harness.stage import stage
from harness.terminal import Terminal

FOOT = r"^q quit .*Left/Right time$"


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    script = scene() + contended(10) + calm(10) + contended(1)
    return stage(tmp_path_factory.mktemp("top") / "data", script).path


@pytest.fixture
def top(path, tmp_path):
    with Terminal(tmp_path, "top", path, "-d", "0.1") as terminal:
        terminal.expect(FOOT)
        yield terminal


def in_order(*names):
    return r"STALL .*\n" + "".join(rf"{name} .*\n" for name in names) + r"\n"


def test_each_tenant_has_its_load_culprit_and_exit_rate(top):
    top.expect(r"^PAUSED  1/3 at 0 s  10.0 s of kvm-7, from 2025-03-01 13:00:00 UTC")
    top.expect(r"^web-01 +31.0% +72.0%( +-){4} +neighbour +batch$")
    top.press("e")
    top.expect(r"LOST +WAIT +EXITS/S +STALL .*\nweb-01 +31.0% +72.0% +72.0% +107 +- ")
    top.resize(200, 24)
    top.expect(r"^web-01 +vm +31.0% +72.0% +72.0% +70.0% +10.0% +107( +-)+ +neighbour +batch$")
    top.expect(r"^batch +container +60.0% +3.0% +3.0% +- +0.0%( +-)+ +neighbour +web-01$")


# The VM's own account of its disk counts, and not the host's.
RESOURCES = """
meta times_io_limits=0
guest_disk tenant=2 disk=vda op=read requests=100 bytes=3145728 latency_ns=250ms
disk tenant=2 device=sda reads=7 writes=0 read_bytes=9 write_bytes=0 queue_ns=0 device_ns=1ms
disk tenant=3 device=sda reads=2 writes=2 read_bytes=1024 write_bytes=1024 queue_ns=4ms device_ns=4ms
net tenant=2 interface=vnet3 rx_bytes=10240 tx_bytes=30720 rx_packets=1200 tx_packets=300 \
    rx_dropped=3 tx_dropped=0
"""
FOOTPRINT = """
footprint tenant=2 readings=1 resident_bytes=1610612736 swapped_bytes=52428800 span_ns=2s \
    major_faults=80
"""


def test_memory_disk_and_network_stand_beside_cpu(tmp_path):
    script = scene() + FOOTPRINT + RESOURCES + contended(1)
    with Terminal(tmp_path, "top", stage(tmp_path / "data", script).path) as top:
        top.expect(r"CPU +LOST +MEM +DISK/S +NET/S +STALL +CAUSE +CULPRIT$")
        top.expect(r"^web-01 +31.0% +72.0% +1.5G +3.0M +40K +- +neighbour +batch$")
        top.expect(r"^batch +60.0% +3.0% +- +2.0K +- .*\ndb-02 +0.0% +0.0% +- +0 +- ")
        for key, line in (
            ("m", r"MEM +SWAP +FAULT/S +STALL .*\nweb-01 .* 1.5G +50M +40 "),
            ("d", r"DISK/S +IOPS +LATENCY +STALL .*\nweb-01 .* 3.0M +100 +2.50 ms .*\n.* 2.00 ms"),
            ("N", r"NET/S +PKT/S +DROP/S +STALL .*\nweb-01 .* 40K +1.5K +3 "),
        ):
            top.press(key)
            top.expect(line)
        top.press("Enter", "NPage", "NPage")
        top.expect(r"^Disks\n.*\nsda .*\nNetwork\n.*\nvnet3 ")


def test_memory_is_that_of_the_latest_reading_for_five_minutes(virtprof, tmp_path):
    recording = stage(tmp_path / "data", scene() + FOOTPRINT + calm(1) + calm(400))
    for start, resident in (100, 1610612736), (390, None):
        [row] = virtprof(
            "top", recording.path, "--format=json", "--from", start, "-n1", "--limit=1"
        ).rows
        assert row["resident_bytes"] == resident


def test_a_stall_shows_with_its_cause(tmp_path):
    recording = stage(tmp_path / "data", scene() + calm(2) + frozen(2300) + calm(2))
    told = r"At 13:00:02 web-01 stalled for 400 ms \(paused: cron in batch\)\nq quit"
    with Terminal(tmp_path, "top", recording.path) as top:
        top.expect(FOOT)
        top.press("Right")
        top.expect(rf"^web-01 +60.0% +40.0% .* 400 ms +paused +batch\n(.*\n)*{told}")
        top.press("Enter")
        top.expect(r"^Stalls\n.*\n13:00:02.30 +400 ms +vcpu .*paused +batch +cron")
        top.press("Escape", "Right")
        assert "stalled" not in top.expect(r"^web-01 +100.0% +0.0% ")


def test_three_actions_lead_from_no_known_time_to_the_function(served_hour, tmp_path):
    hour = served_hour
    with Terminal(tmp_path, "top", hour.path) as top:
        top.expect(rf"^03:12:.* {hour.victim} .* {hour.culprit}$")
        top.press("i", "Enter")
        top.expect(rf"from .* 03:12:\d\d UTC\n.*\n{hour.victim} .* {hour.culprit}$")
        top.expect(rf"^Ran while it waited\n.*\n.* {hour.culprit} .* {hour.function} ")


def test_tab_goes_from_one_incident_to_the_next(tmp_path):
    heavy = "heavy_wait victim=2 cause=neighbour culprit=3 wait_ns=720ms\n"
    script = scene() + calm(20) + heavy + contended(10) + calm(20) + frozen(50_300) + calm(9)
    with Terminal(tmp_path, "top", stage(tmp_path / "data", "meta stalls=1" + script).path) as top:
        top.expect(r"^13:00:20.* web-01 .* noisy-neighbour +batch\n13:00:50.* web-01 ")
        for key, start in ("Tab", 20), ("Tab", 50), ("Tab", 20), ("BTab", 50):
            top.press(key)
            top.expect(rf" at {start} s .*\n.*\nweb-01 .*\n\[s summary\]")


def test_a_time_is_typed_and_steps_are_made_longer(top):
    top.press("g", "13:00:12", "Enter")
    top.expect(r"^PAUSED  2/3 at 10 s  10.0 s")
    top.press("g", "noon", "Enter")
    top.expect(r"^noon: not a time")
    top.press("g", "14:00", "Enter")
    top.expect(r"2/3 (.*\n)*14:00: there is only .*13:00:21")
    top.press("+")
    top.expect(r"^PAUSED  1/3 at 0 s  21.0 s")
    top.press("-")
    top.expect(r"^PAUSED  1/3 at 0 s  10.0 s")


def test_a_time_between_two_runs_is_refused(tmp_path):
    for hour in 1, 5:
        script = served.run_of_serve(16, served.MIDNIGHT_S + 3600 * hour) + served.quiet(20)
        folder = stage(tmp_path / "folder", script)
    with Terminal(tmp_path, "top", folder.path) as top:
        top.expect(r"^PAUSED  4/4 ")
        top.press("g", "03:12", "Enter")
        top.expect(r"^PAUSED  4/4 (.*\n)*03:12: there is nothing from then until 05:00:00")


def test_top_takes_the_filters_and_sorts(virtprof, path, tmp_path):
    def frames(*options):
        lines = virtprof("top", path, "--format", "json", *options).stdout.splitlines()
        return [[row["tenant"] for row in json.loads(line)["rows"]] for line in lines]

    assert frames("--tenant", "*-0?", "--from", 10) == [["web-01", "db-02"]] * 2
    assert frames("--sort", "cpu", "--limit", 1, "--to", 20) == [["batch"], ["web-01"]]
    assert frames("--victim", "batch", "--exit", "io") == [["batch"]] * 3
    assert "did you mean batch?" in virtprof("top", path, "--tenant", "bacth", status=1).stderr
    with Terminal(tmp_path, "top", path, "--sort", "cpu", "--limit", 2) as top:
        top.expect(in_order("batch", "web-01"))


def test_the_main_cause_is_that_of_all_its_culprits_together(virtprof, tmp_path):
    script = """
        usage tenant=2 role=vcpu cpu_ns=100ms wait_ns=800ms quota_ns=300ms
        blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=260ms
        blame victim=2 role=vcpu cause=neighbour culprit=4 wait_ns=240ms
        blocked_time tenant=2 role=vcpu vcpu=5 cause=disk blocked_ns=100ms
        blocked_time tenant=2 role=emulator cause=paused blocked_ns=700ms
        seconds 1
    """
    recording = stage(tmp_path / "data", scene() + script)
    row = virtprof("top", recording.path, "--format", "json").json["rows"][0]
    assert (row["lost_ns"], row["cause"], row["culprit"]) == (900_000_000, "neighbour", "batch")


def test_sorting_and_filtering(top):
    top.expect(in_order("web-01", "batch", "db-02"))
    top.press("c")
    top.expect(in_order("batch", "web-01", "db-02"))
    top.press("n", "r")
    top.expect(in_order("web-01", "db-02", "batch"))
    top.press("/", "-", "q", "BSpace", "Enter")
    top.expect(in_order("web-01", "db-02"))
    top.press("/", "zz", "Enter", "Down", "Enter")
    top.expect(r"filter: -zz  Enter open")
    top.press("Escape")
    top.expect(in_order("web-01", "db-02", "batch"))


def test_enter_opens_the_chosen_tenant(top):
    top.resize(80, 40)
    top.press("Enter")
    screen = top.expect(r"fast_pio(.*\n)*q quit .* Esc back")
    assert "\nweb-01: vm, with the key vm/2\n" in screen
    assert "behind container batch (spin, in hot_alpha)" in " ".join(screen.split())
    for line in r" +0 +30.0% +70.0%", r"vcpu +neighbour +batch +55.0%", r"io +100 ":
        assert re.search(f"^{line}", screen, re.M), screen
    top.press("Escape")
    top.expect(r"Enter open")
    top.press("Down", "Enter")
    top.expect(r"^66.7% +66.7% +host-user +hot_alpha")
    top.press("Right")
    top.expect(r"^batch +0.0%")


def test_a_tenant_has_pages_of_advice_threads_and_calls(tmp_path):
    threads = """meta knows_threads=1
        thread_time tenant=3 role=task host_tid=34 process=spin thread=worker cpu_ns=450ms wait_ns=0
    """
    recording = stage(tmp_path / "data", scene() + threads + contended(1))
    with Terminal(tmp_path, "top", recording.path) as top:
        top.expect(FOOT)
        for key, line in (
            ("Enter", r"^\[s summary\]"),
            ("a", r"^CRITICAL noisy-neighbour: web-01(.*\n)*Not checked"),
            ("v", r"100.0% +batch +hot_alpha"),
            ("o", r"^batch .*\n\[s summary\]"),
            ("t", r"^spin +worker +34 +task +45.0% +0.0%\n- +\[others\] +- +task +15.0% +3.0%"),
            ("c", r"`- main .*\n 66.7% +66.7% +\|- hot_alpha"),
            ("v", r"there are no samples"),
        ):
            top.press(key)
            top.expect(line)


def test_a_recording_steps_and_plays(top):
    top.press("Right")
    top.expect(r"2/3 at 10 s.*\n.*\nweb-01 +100.0% +0.0%")
    top.press("End", "Right", "Left", "Left", "Left")
    top.expect(r"^PAUSED  1/3")
    top.press("Space")
    top.expect(r"^3/3 at 20 s  1.00 s")


def test_help_comes_and_goes(top):
    top.press("?")
    top.expect(r"^Enter +open it")
    top.press("Escape")
    top.expect(r"^web-01")


@pytest.mark.parametrize("key", ["q", "C-c"])
def test_leaving_restores_the_terminal(top, key):
    top.press(key)
    assert "TENANT" not in top.expect(r"status 0 echo$")


def test_a_long_list_scrolls_and_follows_a_resize(tmp_path):
    name = "網頁伺服器" * 6
    recording = stage(tmp_path / "data", scene(vm=name) + crowd(100) + contended(1))
    with Terminal(tmp_path, "top", recording.path) as top:
        top.expect(r"^網頁\w*\.\.\w+ +31.0% .* batch$")
        top.resize(280, 30)
        top.expect(rf"^{name} +vm +31.0% .*\n(.*\n){{26}}q quit")
        top.resize(5, 2)
        top.expect(r"\APAUSE\nq qui$")
        top.resize(80, 24)
        top.expect(FOOT)
        top.press(*["NPage"] * 7)
        top.expect(r"^job-0 .*\ndb-02 .*\n(INCIDENT|WORST)")


@pytest.mark.parametrize("environment, has_colour", [([], True), (["NO_COLOR=1"], False)])
def test_no_color(path, tmp_path, environment, has_colour):
    with Terminal(tmp_path, "top", path, environment=environment) as top:
        top.expect(FOOT)
        assert bool(re.search(r"\x1b\[[34][0-7]m", top.text("-e"))) == has_colour


def test_hostile_names_stay_on_their_line(tmp_path):
    recording = stage(tmp_path / "data", hostile_scene() + contended(1))
    with Terminal(tmp_path, "top", recording.path) as top:
        top.resize(280, 24)
        name = re.escape(r'=cmd|<script>"a",b;\n\x1b[2J\u009b\u202e\xff')
        top.expect(rf"^{name} +vm +31.0% .* {name}\n{name} +container")


def test_a_terminal_that_cannot_do_it_is_named(path, tmp_path):
    with Terminal(tmp_path, "top", path, environment=["TERM=dumb"]) as top:
        top.expect(r"TERM=dumb: .*\nhint: .*-b\nstatus 1 echo")


def test_batch_mode_prints_each_step(virtprof, path):
    lines = virtprof("top", path, "-b", "--format", "json").stdout.splitlines()
    firsts = [json.loads(line)["rows"][0] for line in lines]
    assert [(row["start_ns"], row["culprit"]) for row in firsts] == [
        (0, "batch"),
        (10**10, None),
        (2 * 10**10, "batch"),
    ]
    assert [row["end_ns"] // 10**9 for row in firsts] == [10, 20, 21]
    assert virtprof("top", path, "-b", "-n", 2).stdout.count("TENANT") == 2
    rows = csv.DictReader(io.StringIO(virtprof("top", path, "-b", "--format", "csv").stdout))
    assert [row["kind"] for row in rows].count("vm") == 6


@pytest.mark.parametrize("words", ["--batch -n2", "-bn2", "-bn 2", "--iterations=2", "-n 2 --"])
def test_options_may_be_spelled_as_for_getopt(virtprof, path, words):
    assert virtprof("top", *words.split(), path).stdout.count("TENANT") == 2
