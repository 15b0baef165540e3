"""The three exports of a staged recording, read by the programs that they are for."""

import os
import re
import shutil
import subprocess
from collections import Counter

import pytest
from selenium import webdriver
from selenium.webdriver.chrome.service import Service
from selenium.webdriver.common.by import By

from harness.pprof import Profile
from harness.program import PATIENCE
from harness.scenes import calm, frozen, scene
from harness.stage import stage, word

HOSTILE = b"=</script><script>window.owned=1</script><img src=x>\"';\n\x1b[2J\xff"

# In each of 10 s: web-01 has 30 + 10 + 5 samples, and batch 36 + 12.
HOST = """
meta sample_hz=100
meta sample_event=cpu-clock
meta hostname=rack-7
meta note='ticket 4711'
tenant id=1 name=host key=host kind=host
tenant id=2 name={vm} key=vm/1 kind=vm
tenant id=3 name=batch key=container/batch kind=container
vcpu id=4 tenant=2 vcpu=0
process id=5 tenant=2 name=qemu
process id=6 tenant=3 name={process}
frame id=10 space=host-user function=main
frame id=11 space=host-user function={function}
frame id=12 space=host-user function=hot_beta
frame id=13 space=guest-kernel function=chacha_permute
frame id=14 space=host-kernel function=kvm_emulate_io
stack id=20 frame=10
stack id=21 caller=20 frame=11
stack id=22 caller=20 frame=12
stack id=23 frame=13
stack id=24 frame=14
sample tenant=2 process=5 space=guest-kernel stack=23 count=30
sample tenant=2 process=5 space=guest-user count=10
sample tenant=2 process=5 space=host-kernel stack=24 count=5
sample tenant=3 process=6 space=host-user stack=21 count=36
sample tenant=3 process=6 space=host-user stack=22 count=12
usage tenant=2 role=vcpu cpu_ns=450ms wait_ns=550ms quota_ns=70ms
usage tenant=3 role=task cpu_ns=480ms wait_ns=450ms quota_ns=0
budget vcpu=4 wall_ns=1000ms run_ns=450ms wait_ns=550ms quota_ns=70ms halted_ns=0 blocked_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=480ms
blame victim=3 role=task cause=neighbour culprit=2 wait_ns=450ms
exit tenant=2 reason=io count=900 handling_ns=9ms wait_ns=0 sleep_ns=0
seconds 10
"""


@pytest.fixture
def recording(tmp_path):
    return stage(tmp_path / "a.data", HOST.format(vm="web-01", process="job", function="hot_alpha"))


@pytest.fixture
def hostile(tmp_path):
    name = word(HOSTILE)
    return stage(tmp_path / "b.data", HOST.format(vm=name, process=name, function=name))


@pytest.fixture(scope="module")
def browser():
    options = webdriver.ChromeOptions()
    options.binary_location = shutil.which("chromium")
    flags = "headless disable-gpu disable-quic no-first-run disable-background-networking"
    flags += " disable-component-update disable-sync window-size=1300,1400"
    for flag in flags.split() + ["no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(f"--{flag}")
    options.set_capability("goog:loggingPrefs", {"browser": "ALL", "performance": "ALL"})
    with webdriver.Chrome(
        service=Service(shutil.which("chromedriver")), options=options
    ) as browser:
        yield browser


@pytest.fixture
def open_page(browser, virtprof):
    """No page may log an error, or ask for anything but itself."""
    pages = []

    def open_page(recording):
        path = recording.path.with_suffix(".html")
        virtprof("export", recording.path, "--format", "html", "-o", path)
        pages.append(path.as_uri())
        browser.get(pages[-1])
        return browser

    yield open_page
    assert browser.get_log("browser") == []
    events = [entry["message"] for entry in browser.get_log("performance")]
    asked = [event for event in events if '"Network.requestWillBeSent"' in event]
    urls = {url for event in asked for url in re.findall(r'"url":"((?:file|http|ws)[^"]*)"', event)}
    assert urls == set(pages)


def texts(page, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map(node => node.textContent)"
    return page.execute_script(script, selector)


def box(page, name):
    return page.find_element(By.XPATH, f"//div[@id='flame-graph']/div[.='{name}']")


def pprof(*arguments):
    command = ["go", "tool", "pprof", "-sample_index=samples", *arguments]
    return subprocess.check_output(command, text=True, timeout=PATIENCE, stderr=subprocess.STDOUT)


def test_folded_stacks_run_from_tenant_to_leaf(virtprof, recording):
    assert virtprof("export", recording.path, "--format", "folded").stdout.splitlines() == [
        "batch;job;main;hot_alpha 360",
        "batch;job;main;hot_beta 120",
        "web-01;qemu;[guest];[unknown] 100",
        "web-01;qemu;[guest];chacha_permute_[k] 300",
        "web-01;qemu;kvm_emulate_io_[k] 50",
    ]


def test_tenants_of_one_name_stay_apart_in_folded_stacks(virtprof, tmp_path):
    twins = stage(tmp_path / "a.data", HOST.format(vm="batch", process="job", function="f"))
    lines = virtprof("export", twins.path, "--format", "folded").stdout.splitlines()
    assert {line.split(";")[0] for line in lines} == {"container/batch", "vm/1"}


def test_exports_obey_the_filters(virtprof, recording):
    filters = ["--tenant", "ba*", "--from", 2, "--to", 4]
    lines = virtprof("export", recording.path, "--format", "folded", *filters).stdout.splitlines()
    assert lines == ["batch;job;main;hot_alpha 72", "batch;job;main;hot_beta 24"]


def test_pprof_agrees_with_the_functions_view(virtprof, recording, tmp_path):
    profile = tmp_path / "a.pb.gz"
    virtprof("export", recording.path, "-o", profile)
    top = re.findall(r"^ *(\d+) +\S+% +\S+% +(\d+) +\S+% +(.+)$", pprof("-top", profile), re.M)
    assert {name: (int(flat), int(cumulative)) for flat, cumulative, name in top} == {
        row["function"]: (row["self_samples"], row["inclusive_samples"])
        for row in recording.rows("functions")
    }
    assert sum(int(flat) for flat, _, _ in top) == 930
    assert "accounting for 450," in pprof("-top", "-tagfocus=tenant=web-01", profile)


def test_pprof_ids_come_in_order_as_parca_demands(virtprof, recording):
    profile = Profile(virtprof("export", recording.path, "--format", "pprof").raw)
    assert len(profile.function_ids) > 3
    for ids in profile.mapping_ids, profile.location_ids, profile.function_ids:
        assert ids == list(range(1, len(ids) + 1))


def test_hostile_names_stay_single_frames(virtprof, hostile):
    lines = virtprof("export", hostile.path, "--format", "folded").raw.decode().splitlines()
    assert Counter(line.count(";") for line in lines) == {3: 4, 2: 1}
    assert all(line.isprintable() for line in lines)


def test_an_export_never_overwrites_a_file(virtprof, recording, tmp_path):
    (tmp_path / "out").write_text("earlier")
    result = virtprof("export", recording.path, "--format", "folded", "-o", tmp_path / "out")
    assert f"{tmp_path}/out.1" in result.stderr
    assert (tmp_path / "out.1").read_text() == "earlier"


def test_an_export_does_not_take_the_place_of_its_recording(virtprof, recording):
    result = virtprof("export", recording.path, "--format=html", "-o", recording.path, status=2)
    assert "both the input and the output" in result.stderr


@pytest.mark.parametrize(
    "options, status, cause",
    [
        (["--format", "pprf"], 2, "pprof"),
        ([], 2, "--format"),
        (["--format", "html", "-o", "/dev/full"], 1, "No space left"),
        (["--format", "html", "-o", "/proc/nowhere/a.html"], 1, "cannot create"),
    ],
)
def test_a_bad_export_names_its_cause(virtprof, recording, options, status, cause):
    assert cause in virtprof("export", recording.path, *options, status=status).stderr


@pytest.mark.slow
def test_the_page_shows_the_recording(open_page, recording):
    page = open_page(recording)
    assert "rack-7" in page.title and "ticket 4711" in texts(page, "#preamble")[0]
    assert "web-01 waited" in texts(page, "#findings")[0]
    assert texts(page, "#blame th") == ["batch", "web-01", "its quota"]
    assert texts(page, "#blame tr:nth-child(2) td") == ["web-01", "48", "", "7.0"]
    parts = page.find_elements(By.CSS_SELECTOR, ".bar > div")
    assert [part.get_attribute("title") for part in parts] == [
        "run 45.0%",
        "wait 48.0%",
        "quota 7.0%",
    ]
    step = page.find_element(By.CSS_SELECTOR, ".track > div")
    assert step.get_attribute("title") == "0 s: ran 45.0%, waited 55.0%"
    assert texts(page, "#exits tr:nth-child(2) td")[:3] == ["web-01", "io", "900.0"]


@pytest.mark.slow
def test_the_page_shows_stalls_and_incidents_at_their_times(open_page, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    page = open_page(stage(tmp_path / "a.data", scene() + calm(5) + frozen(5300) + calm(4)))
    assert "2025-03-01 22:00:00 JST" in texts(page, "#when")[0]
    stall = ["22:00:05.300", "400 ms", "web-01", "vCPU 0", "paused", "batch", "cron", "-"]
    assert texts(page, "#stalls td") == stall
    assert texts(page, "#tenants tr:nth-child(2) td")[3:] == ["4.0%", "400 ms", "paused"]
    assert texts(page, "#blame th") == ["batch (paused)"]
    step = page.find_elements(By.CSS_SELECTOR, ".track > div")[5]
    assert step.get_attribute("title") == "5 s: ran 60.0%, waited 0.0%, was blocked 40.0%"
    for selector in ".mark", ".band":
        node = page.find_element(By.CSS_SELECTOR, selector)
        box, line = node.rect, node.find_element(By.XPATH, "..").rect
        place = [(box["x"] - line["x"]) / line["width"], box["width"] / line["width"]]
        assert place == pytest.approx([0.53, 0.04], abs=0.005)


@pytest.mark.slow
def test_the_hosts_own_stalls_do_not_crowd_out_a_tenants(open_page, tmp_path):
    idlers = "".join(
        f"stall tenant=1 role=task host_tid={tid} cause=self part_ns=1s duration_ns=1s ends=1\n"
        for tid in range(1000, 3000)
    )
    page = open_page(stage(tmp_path / "a.data", scene() + idlers + frozen(300)))
    assert texts(page, "#stalls td")[1:3] == ["400 ms", "web-01"]
    assert "2000 of the 2001 stalls" in texts(page, "#preamble")[0]


@pytest.mark.slow
def test_the_page_vouches_only_for_what_was_measured(open_page, virtprof, tmp_path):
    recording = stage(tmp_path / "a.data", scene() + calm(10))
    page = open_page(recording)
    verdict = virtprof("report", recording.path, "--view", "findings").stdout
    assert texts(page, "#findings p")[0].split() == verdict.split()
    assert texts(page, "#stalls p") == ["Stalls were not measured."]


@pytest.mark.slow
def test_the_flame_graph_zooms_searches_and_filters(open_page, recording):
    page = open_page(recording)

    def share(name):
        return pytest.approx(
            box(page, name).size["width"] / box(page, "all").size["width"], abs=0.01
        )

    assert 360 / 930 == share("hot_alpha")
    assert box(page, "chacha_permute").get_attribute("class") == "guest-kernel"
    box(page, "main").click()
    assert 0.75 == share("hot_alpha")
    page.find_element(By.ID, "flame-reset").click()

    page.find_element(By.ID, "flame-search").send_keys("HOT_")
    assert sorted(texts(page, ".match")) == ["hot_alpha", "hot_beta"]
    assert texts(page, "#flame-matched") == ["51.6% match"]

    page.find_element(By.ID, "tenant-filter").send_keys("web")
    assert texts(page, "#flame-graph > .tenant") == ["web-01"]
    assert 300 / 450 == share("chacha_permute")


@pytest.mark.slow
def test_hostile_names_stay_text_in_the_page(open_page, hostile):
    page = open_page(hostile)
    assert page.execute_script("return window.owned ?? document.images.length") == 0
    assert len(page.find_elements(By.TAG_NAME, "script")) == 2
    shown = r"""=</script><script>window.owned=1</script><img src=x>"';\x0a\x1b[2J\xff"""
    assert texts(page, "#flame-graph > div").count(shown) == 3


@pytest.mark.slow
def test_a_thousand_tenants_make_a_short_page_with_all_of_them_in_reach(open_page, tmp_path):
    script = "".join(
        f"tenant id={i} name=c{i} key=c{i} kind=container\n"
        f"usage tenant={i} role=task cpu_ns={i}ms wait_ns={i}ms\n"
        f"blame victim={i} role=task cause=neighbour culprit={i % 1000 + 1} wait_ns={i}ms\n"
        f"sample tenant={i} space=host-user count=1\n"
        for i in range(1, 1001)
    )
    page = open_page(stage(tmp_path / "many.data", script + "seconds 3\n"))
    assert len(texts(page, "tr")) < 60
    page.find_element(By.ID, "tenant-filter").send_keys("c7")
    assert texts(page, "#tenants td:first-child") == texts(page, "#flame-graph > .tenant") == ["c7"]
    assert texts(page, "#blame th") == ["c8"]
