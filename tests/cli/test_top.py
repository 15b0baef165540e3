"""top on staged recordings, driven in tmux. harness/scenes.py has the figures of one second."""

import csv
import io
import json
import re

import pytest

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
    return r"CULPRIT\n" + "".join(rf"{name} .*\n" for name in names) + r"\n"


def test_each_tenant_has_its_load_culprit_and_exit_rate(top):
    top.expect(r"^PAUSED  1/3 at 0 s  10.0 s of kvm-7, from 2025-03-01 13:00:00 UTC")
    top.expect(r"^web-01 +vm +31.0% +72.0% +- +neighbour +batch$")
    top.press("e")
    top.expect(r"^web-01 +vm +31.0% +72.0% +107 +- +neighbour +batch$")
    top.resize(112, 24)
    top.expect(r"^web-01 +vm +31.0% +72.0% +72.0% +70.0% +10.0% +107 +- +neighbour +batch$")
    top.expect(r"^batch +container +60.0% +3.0% +3.0% +- +0.0% +- +- +neighbour +web-01$")


def test_a_stall_shows_with_its_cause_and_is_remembered(tmp_path):
    recording = stage(tmp_path / "data", scene() + calm(2) + frozen(2300) + calm(2))
    told = r"At 13:00:02 web-01 stalled for 400 ms \(paused: cron in batch\)\nq quit"
    with Terminal(tmp_path, "top", recording.path) as top:
        top.expect(FOOT)
        top.press("Right")
        top.expect(rf"^web-01 +vm +60.0% +40.0% +400 ms +paused +batch\n(.*\n)*{told}")
        top.press("Enter")
        top.expect(r"^Stalls\n.*\n13:00:02.30 +400 ms +vcpu .*paused +batch +cron")
        top.press("Escape", "Right")
        top.expect(rf"^web-01 +vm +100.0% +0.0% .*\n(.*\n)*{told}")
        top.press("Home")
        top.expect(r"1/3(.*\n)*\nq quit")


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
    top.press("Enter")
    screen = top.expect(r"Esc back")
    assert "behind container batch (spin, in hot_alpha)" in " ".join(screen.split())
    for line in r" +0 +30.0% +70.0%", r"vcpu +neighbour +batch +55.0%", r"io +100 ", r".*fast_pio":
        assert re.search(f"^{line}", screen, re.M), screen
    top.press("Escape")
    top.expect(r"Enter open")
    top.press("Down", "Enter")
    top.expect(r"^66.7% +66.7% +host-user +hot_alpha")
    top.press("Right")
    top.expect(r"^batch +container +0.0%")


def test_a_tenants_page_has_its_disks_and_network(tmp_path):
    io_rows = "disk tenant=2 device=vda reads=7\nnet tenant=2 interface=vnet3 rx_bytes=9\n"
    recording = stage(tmp_path / "data", scene() + io_rows + contended(1))
    with Terminal(tmp_path, "top", recording.path) as top:
        top.expect(FOOT)
        top.press("Enter", "NPage")
        top.expect(r"^Disks\n.*\nvda .*\nNetwork\n.*\nvnet3 ")


def test_a_recording_steps_and_plays(top):
    top.press("Right")
    top.expect(r"2/3 at 10 s.*\n.*\nweb-01 +vm +100.0% +0.0%")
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
        top.expect(r"^網頁\w*\.\.\w+ +vm +31.0% .* batch$")
        top.resize(200, 30)
        top.expect(rf"^{name} +vm +31.0% .*\n(.*\n){{26}}q quit")
        top.resize(5, 2)
        top.expect(r"\APAUSE\nq qui$")
        top.resize(80, 24)
        top.expect(FOOT)
        top.press(*["NPage"] * 6)
        top.expect(r"^job-0 .*\ndb-02 .*\nq quit")


@pytest.mark.parametrize("environment, has_colour", [([], True), (["NO_COLOR=1"], False)])
def test_no_color(path, tmp_path, environment, has_colour):
    with Terminal(tmp_path, "top", path, environment=environment) as top:
        top.expect(FOOT)
        assert bool(re.search(r"\x1b\[[34][0-7]m", top.text("-e"))) == has_colour


def test_hostile_names_stay_on_their_line(tmp_path):
    recording = stage(tmp_path / "data", hostile_scene() + contended(1))
    with Terminal(tmp_path, "top", recording.path) as top:
        top.resize(200, 24)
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
