"""The HTML page in a browser. Its figures are compared with those of `report`."""

import base64
import itertools
import re
import zlib
from collections import Counter
from datetime import datetime

import pytest
from selenium.webdriver.common.keys import Keys

from harness import program, served
from harness.browser import Page, start_chromium
from harness.rack import HOST, HOSTILE
from harness.scenes import CONTENDED, calm, frozen, scene
from harness.stage import stage, word

pytestmark = pytest.mark.slow

VISITS = itertools.count()  # an address that differs only after its # would not load again

BACKUP = """
meta stalls=1
tenant id=30 name=backup key=container/30 kind=container
process id=31 tenant=30 name=tar
frame id=32 space=host-user function=deflate
frame id=33 space=host-user function=hot_alpha_2
stack id=34 caller=20 frame=32
stack id=35 caller=34 frame=33
"""

# A second in which the backup holds both VMs up, and the batch job has a small part in it.
BACKING_UP = """
usage tenant=2 role=vcpu cpu_ns=910ms wait_ns=90ms quota_ns=0
usage tenant=4 role=vcpu cpu_ns=420ms wait_ns=580ms quota_ns=0
usage tenant=30 role=task cpu_ns=640ms wait_ns=0 quota_ns=0
usage tenant=3 role=task cpu_ns=30ms wait_ns=0 quota_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=30 wait_ns=60ms
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=30ms
blame victim=4 role=vcpu cause=neighbour culprit=30 wait_ns=580ms
heavy_wait victim=4 cause=neighbour culprit=30 wait_ns=580ms
sample tenant=2 space=guest-kernel count=91
sample tenant=30 process=31 space=host-user stack=34 count=50
sample tenant=30 process=31 space=host-user stack=35 count=14
sample tenant=3 process=6 space=host-user stack=24 count=3
victim_sample victim=2 tenant=30 process=31 space=host-user stack=35 count=6
victim_sample victim=2 tenant=3 process=6 space=host-user stack=24 count=3
victim_sample victim=4 tenant=30 process=31 space=host-user stack=34 count=50
victim_sample victim=4 tenant=30 process=31 space=host-user stack=35 count=8
"""

NOISY = """
heavy_wait victim=2 cause=neighbour culprit=3 wait_ns=720ms
quality_count what=user_stacks count=60
quality_count what=user_stacks_cut count=40
"""


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("pages")


@pytest.fixture(scope="module")
def rack(folder):
    return stage(
        folder / "rack.data", HOST.format(vm="web-01", process="job", function="hot_alpha")
    )


@pytest.fixture(scope="module")
def minute(folder):
    """The batch job takes web-01's CPU from 10 s to 20 s, and the backup db-02's from 40 s to 50 s."""
    noisy, backing_up = f"{CONTENDED}{NOISY}seconds 10\n", f"{BACKING_UP}seconds 10\n"
    script = scene() + BACKUP + calm(10) + noisy + calm(20) + backing_up + calm(10)
    return stage(folder / "minute.data", script)


@pytest.fixture(scope="module")
def crowd(folder):
    """Each of the worst victims has a culprit of its own. The others all wait a little for two."""
    script = ["tenant id=2000 name=big key=big kind=container\n"]
    script += ["sample tenant=2000 space=host-user count=3000\n"]
    for i in range(1, 1257):
        culprit, wait_ms = (i + 100, 400 + i) if i <= 20 else (1001 + i % 2, 2 + i % 2)
        script += [
            f"tenant id={i} name=c{i} key=k{i} kind=container\n"
            f"usage tenant={i} role=task cpu_ns={i}ms wait_ns={wait_ms}ms quota_ns=0\n"
            f"blame victim={i} role=task cause=neighbour culprit={culprit} wait_ns={wait_ms}ms\n"
            f"sample tenant={i} space=host-user count={1 + (i == 77)}\n"
        ]
    return stage(folder / "crowd.data", "".join(script) + "seconds 2\n")


@pytest.fixture(scope="module")
def browser():
    with start_chromium() as browser:
        yield browser


@pytest.fixture(scope="module")
def exports(folder):
    made = {}

    def export(recording, *options):
        if (recording.path, options) not in made:
            path = made[recording.path, options] = folder / f"{len(made)}.html"
            program.run("export", recording.path, *options, "-o", path)
        return made[recording.path, options].as_uri()

    return export


@pytest.fixture
def open_page(browser, exports):
    """No page may log an error, or ask for anything but itself."""
    pages = []

    def open_page(recording, *options, at="", width=1300):
        page = Page(browser)
        pages.append(exports(recording, *options))
        page.resize(width, 1400)
        browser.get(f"{pages[-1]}?{next(VISITS)}{at}")
        return page

    yield open_page
    assert browser.get_log("browser") == []
    events = [entry["message"] for entry in browser.get_log("performance")]
    asked = [event for event in events if '"Network.requestWillBeSent"' in event]
    urls = {url for event in asked for url in re.findall(r'"url":"((?:file|http|ws)[^"?]*)', event)}
    assert urls == set(pages)


def percent(fraction):
    """A figure of the page is this, to its one decimal."""
    return pytest.approx(100 * fraction, abs=0.0501)


def figure(text):
    return float(text.rstrip("%") or 0)


def sum_steal(recording, filters, *columns):
    sums = Counter()
    duration_ns = recording.report("steal", *filters)["duration_ns"]
    for row in recording.rows("steal", *filters):
        sums[tuple(row[column] for column in columns)] += row["wait_ns"] / duration_ns
    return sums


def assert_functions_are_reports(page, recording, *filters):
    shown = {
        (row["tenant"], row["space"], row["function"]): (int(row["samples"]), figure(row["total"]))
        for row in page.rows("#functions")
    }
    assert shown and shown == {
        (row["tenant"], row["space"], row["function"]): (
            row["self_samples"],
            percent(row["inclusive_fraction"]),
        )
        for row in recording.rows("functions", *filters)
    }


def assert_culprits_are_reports(page, recording, *filters):
    waits = sum_steal(recording, filters, "victim", "culprit")
    pairs = {pair: share for pair, share in waits.items() if pair[1] and pair[1] != pair[0]}
    cells = {(row[""], name): text for row in page.rows("#blame") for name, text in row.items()}
    assert pairs and {pair: figure(cells[pair]) for pair in pairs} == {
        pair: pytest.approx(100 * share, abs=0.501 if share >= 0.1 else 0.0501)
        for pair, share in pairs.items()
    }


def assert_tenants_are_reports(page, recording, *filters):
    report, caused = recording.report("tenants", *filters), sum_steal(recording, filters, "culprit")
    shown = {row["tenant"]: row for row in page.rows("#tenants")}
    for row in report["rows"]:
        assert [figure(shown[row["tenant"]][name]) for name in ("CPU", "lost", "wait caused")] == [
            percent(row["cpu_ns"] / report["duration_ns"]),
            percent(row["wait_ns"] / report["duration_ns"]),
            percent(caused[row["tenant"],]),
        ]


def show_all(page, selector):
    while page.texts(f"{selector} .more"):
        page.click(f"{selector} .more")


def test_the_page_shows_the_recording(open_page, rack):
    page = open_page(rack)
    assert "rack-7" in page.driver.title and "ticket 4711" in page.shown("#preamble")
    assert "web-01 waited" in page.shown("#findings")
    assert page.rows("#blame")[1] == {"": "web-01", "batch": "48", "web-01": "", "its quota": "7.0"}
    parts = [page.tip(f".bar > .{part}")[0] for part in ("run", "wait", "quota")]
    assert parts == ["run 45.0%", "wait 48.0%", "quota 7.0%"]
    assert page.texts("#exits tr:nth-child(2) td")[:3] == ["web-01", "io", "900.0"]
    assert_tenants_are_reports(page, rack)
    assert_functions_are_reports(page, rack)


def test_the_page_shows_stalls_and_incidents_at_their_times(open_page, tmp_path, monkeypatch):
    monkeypatch.setenv("TZ", "JST-9")
    page = open_page(stage(tmp_path / "a.data", scene() + calm(5) + frozen(5300) + calm(4)))
    assert "2025-03-01 22:00:00 JST" in page.shown("#when")
    stall = ["22:00:05.300", "400 ms", "web-01", "vCPU 0", "paused", "batch", "cron", "-"]
    assert page.texts("#stalls td") == stall
    [web] = [row for row in page.rows("#tenants") if row["tenant"] == "web-01"]
    assert [web["lost"], web["longest stall"], web["main cause"]] == ["4.0%", "400 ms", "paused"]
    assert page.texts("#blame th") == ["batch (paused)"]
    assert page.tip(".track", 0.55)[1] == "ran 60.0%, waited 0.0%, was blocked 40.0%"
    for selector in ".mark", ".band":
        box, lane = page.find(selector).rect, page.find(".lane").rect
        place = [(box["x"] - lane["x"]) / lane["width"], box["width"] / lane["width"]]
        assert place == pytest.approx([0.53, 0.04], abs=0.005)
    page.click("#stalls td button")
    assert page.texts(".chip") == ["22:00:05 to 22:00:06", "victim web-01"]
    assert page.texts("#stalls td") == stall and "see the stalls" in page.shown("#hits")


def test_the_hosts_own_stalls_do_not_crowd_out_a_tenants(open_page, tmp_path):
    idlers = "".join(
        f"stall tenant=1 role=task host_tid={tid} cause=self part_ns=1s duration_ns=1s ends=1\n"
        for tid in range(1000, 3000)
    )
    page = open_page(stage(tmp_path / "a.data", scene() + idlers + frozen(300)))
    assert page.texts("#stalls td")[1:3] == ["400 ms", "web-01"]
    assert "2000 of the 2001 stalls" in page.shown("#stalls")


def test_the_page_vouches_only_for_what_was_measured(open_page, virtprof, tmp_path):
    recording = stage(tmp_path / "a.data", scene() + calm(10))
    page = open_page(recording)
    verdict = virtprof("report", recording.path, "--view", "findings").stdout
    assert page.shown("#findings .body").split() == verdict.split()
    assert page.shown("#stalls .body").strip() == "Stalls were not measured."
    assert set(page.column("#tenants", "wait caused")) == {"-"}

    page.type("tenant", "nobody")
    assert page.shown("main").strip() == "No tenant in this page matches “nobody”."


def test_samples_alone_make_no_figure_of_time(open_page, tmp_path):
    script = scene() + "sample tenant=3 process=6 space=host-user stack=21 count=7\nseconds 4\n"
    page = open_page(stage(tmp_path / "a.data", script), at="#from=1&to=3")
    assert "CPU time was not measured" in page.shown("#timeline") and "%" not in page.shown(
        "#tenants"
    )
    assert "%" not in str(page.tip(".track")) and page.texts("#hits") == ["14 samples"]


def test_hostile_names_stay_text_in_the_page(open_page, tmp_path):
    name = word(HOSTILE)
    page = open_page(stage(tmp_path / "a.data", HOST.format(vm=name, process=name, function=name)))
    shown = r"""=</script><script>window.owned=1</script><img src=x>"';\x0a\x1b[2J\xff"""
    assert page.texts(".flame > *").count(shown) == 3
    page.click("#functions td button", shown)
    page.click("#blame td button", shown)
    assert page.texts("#code-title") == [f"What ran while {shown} waited"]
    assert page.run("return window.owned ?? document.images.length") == 0
    assert len(page.texts("script")) == 2


def test_a_drag_chooses_a_stretch_and_findings_culprits_and_code_follow(open_page, minute):
    page = open_page(minute)
    assert {"web-01", "db-02"} <= set(re.findall(r"(\S+) waited for a", page.shown("#findings")))
    for start, end, victim in (10, 20, "web-01"), (30, 50, "db-02"):
        page.drag(".track", (start + 0.5) / 60, (end - 0.5) / 60)
        assert page.texts(".chip") == [f"{clock(start)} to {clock(end)}"]
        assert re.findall(r"(\S+) waited for a", page.shown("#findings")) == [victim]
        filters = "--from", start, "--to", end
        assert " ".join(map(str, filters)) in page.shown("#findings")
        assert_tenants_are_reports(page, minute, *filters)
        assert_culprits_are_reports(page, minute, *filters)
        assert_functions_are_reports(page, minute, *filters)

    page.drag(".track", 25.5 / 60, 22.5 / 60)
    assert "No finding reaches into this stretch." in page.shown("#findings")


def clock(seconds):
    """The time of day of a second of the scene, which is in the zone of the tests."""
    return datetime.fromtimestamp(1740834000 + seconds).strftime("%T")


def test_a_stretch_inside_a_detail_period_says_what_its_culprits_cover(open_page, minute):
    page = open_page(minute, at="#from=38&to=43")
    assert f"cover {clock(30)} to {clock(50)}" in page.shown("#periods")
    assert_culprits_are_reports(page, minute, "--from", 30, "--to", 50)
    assert_functions_are_reports(page, minute, "--from", 38, "--to", 43)


def test_a_victim_or_a_cell_shows_what_ran_while_it_waited(open_page, minute):
    page = open_page(minute)
    page.click("#blame [data-id='cell vm/2 backup']")
    assert page.texts("#code-title") == ["What backup ran while web-01 waited"]
    assert_functions_are_reports(page, minute, "--victim", "web-01", "--tenant", "backup")
    page.click("#blame td button", "web-01")
    assert_functions_are_reports(page, minute, "--victim", "web-01")
    assert_culprits_are_reports(page, minute, "--victim", "web-01")
    page.drag(".track", 40.5 / 60, 49.5 / 60)
    assert_functions_are_reports(page, minute, "--victim", "web-01", "--from", 40, "--to", 50)


def test_the_box_of_a_victims_page_chooses_among_its_culprits(open_page, minute):
    page = open_page(minute, "--victim", "web-01")
    assert_functions_are_reports(page, minute, "--victim", "web-01")
    page.type("tenant", "batch")
    assert page.texts("#blame th") == ["batch"]
    assert_culprits_are_reports(page, minute, "--victim", "web-01", "--tenant", "batch")
    assert_functions_are_reports(page, minute, "--victim", "web-01", "--tenant", "batch")


def test_a_page_of_some_tenants_holds_no_code_of_the_others(open_page, minute):
    page = open_page(minute, "--tenant", "db-02", at="#victim=db-02")
    assert page.texts("#blame th") == ["backup"] and "--tenant" in page.shown("#hits")
    assert not re.search("deflate|hot_alpha|batch", page.texts("#data")[0].split('"steps"', 1)[1])


def test_back_forward_and_a_reload_keep_the_boxes_and_the_page_together(open_page, minute):
    page = open_page(minute)

    def state():
        fields = "return [...document.querySelectorAll('input, select')].map(node => node.value)"
        return page.run(fields), page.shown("nav"), page.shown("main")

    states = [state()]
    for act in (
        lambda: page.type("tenant", "ba*"),
        lambda: page.drag(".track", 0.2, 0.9),
        lambda: page.type("search", "hot"),
        lambda: page.click(".flame > *", "spin"),
        lambda: page.click("#functions td button", "hot_alpha"),
    ):
        act()
        states.append(state())
    assert len(set(map(str, states))) == len(states)
    page.driver.refresh()
    assert state() == states[-1]
    for earlier in reversed(states[:-1]):
        page.travel(-1)
        assert state() == earlier
    page.travel(1)
    assert state() == states[1]
    assert_functions_are_reports(page, minute, "--tenant", "ba*")


def test_a_search_is_for_a_part_a_whole_name_or_a_pattern(open_page, minute):
    page = open_page(minute)
    shares = {row["function"]: row["inclusive_fraction"] for row in minute.rows("functions")}
    for match, wanted, hits in [
        ("any", "HOT_", ["hot_alpha", "hot_alpha_2"]),
        ("exact", "hot_alpha", ["hot_alpha"]),
        ("pattern", "^(def|hot.*a$)", ["deflate", "hot_alpha"]),
    ]:
        page.type("match", match)
        page.type("search", wanted)
        assert sorted(page.column("#functions", "function")) == hits
        assert sorted(page.texts(".match")) == hits
        [share] = re.findall(r"functions?, in (\S+) of the samples", page.shown("#hits"))
        assert figure(share) == percent(sum(shares[name] for name in hits))
        page.run("document.getElementById('match').blur()")
    page.type("search", "(")
    assert "Invalid regular expression" in page.shown("#hits")


def test_the_flame_graph_zooms_and_a_search_counts_the_frames_above(open_page, rack):
    page = open_page(rack)

    def share(name):
        widths = [page.find(".flame > *", text).size["width"] for text in (name, "all")]
        return pytest.approx(widths[0] / widths[1], abs=0.01)

    assert 360 / 930 == share("hot_alpha")
    assert page.texts(".flame > .guest-kernel") == ["chacha_permute"]
    page.click(".flame > *", "main")
    assert 0.75 == share("hot_alpha")
    page.click(".flame > *", "hot_beta")
    page.type("search", "main")
    assert "51.6% of the samples, and in 100.0% of those under hot_beta" in page.shown("#hits")
    page.click("#flame-reset")
    page.type("tenant", "web")
    assert page.texts(".flame > .tenant") == ["web-01"]
    assert 300 / 450 == share("chacha_permute")


def test_a_function_has_its_callers_and_callees(open_page, minute):
    page = open_page(minute)
    for table, name in ("#functions", "deflate"), ("#calls", "main"), ("#calls", "walk"):
        page.click(f"{table} td button", name)
        for relation in "caller", "callee":
            told = Counter()
            for row in minute.rows("callers", "--function", name, relation=relation, depth=1):
                told[row["function"] or f"process {row['process']}"] += row["inclusive_fraction"]
            rows = page.rows(f"#calls .{relation}s")
            assert told and {row[f"{relation}s"]: figure(row["total"]) for row in rows} == {
                function: percent(share) for function, share in told.items()
            }


def test_a_guests_container_has_a_box_and_idle_cpus_have_none(open_page, tmp_path):
    script = HOST.format(vm="web-01", process="job", function="f")
    idle = "process id=7 tenant=1 name=swapper/0 host_pid=0\n"
    idle += "sample tenant=1 process=7 space=host-kernel count=99\n"
    recording = stage(tmp_path / "a.data", idle + script.replace("qemu", "nginx container=shop"))
    page = open_page(recording)
    assert page.texts(".flame > .container") == ["shop"]
    assert sorted(page.texts(".flame > .tenant")) == ["batch", "web-01"]
    assert page.texts("#hits") == ["930 samples"]
    assert open_page(recording, "--idle").texts("#hits") == ["1920 samples"]


def test_warnings_and_severities_are_in_words(open_page, minute):
    page = open_page(minute)
    [cut] = set(minute.report("functions")["warnings"]) - set(minute.warnings)
    assert "cut short" in cut and cut.split() == page.shown("#code .remark").split()[1:]
    show_all(page, "#findings")
    assert page.texts(".severity") == [row["severity"] for row in minute.rows("findings")]
    assert "critical: noisy-neighbour" in page.texts(".band")


def test_figures_show_beside_the_pointer(open_page, minute):
    page = open_page(minute, at="#tenant=web-01")
    assert page.tip(".track", 12.5 / 60) == [
        f"web-01, {clock(12)} to {clock(13)}",
        "ran 31.0%, waited 72.0%",
    ]
    assert page.tip("#blame td.number") == ["web-01 lost 5.80 s, or 9.7%: batch"]
    samples = minute.row("tenants", tenant="web-01")["samples"]
    assert page.tip(".flame > .tenant") == ["web-01", f"{samples} samples, 100.0%"]
    tip, box = page.find("#tip").rect, page.find(".flame > .tenant").rect
    assert abs(tip["x"] - box["x"] - box["width"] / 2) < 30 and abs(tip["y"] - box["y"]) < 100


def test_the_heat_map_ranks_culprits_over_all_victims(open_page, crowd):
    page = open_page(crowd)
    caused = sum_steal(crowd, (), "culprit").most_common(12)
    named = [name for name in page.texts("#blame th") if name != "other neighbours"]
    assert named == [name for (name,), _ in caused] and named[:2] == ["c1002", "c1001"]
    total = page.rows("#blame")[0]
    assert total[""] == "all 1256" and figure(total["c1002"]) == round(100 * caused[0][1])


def test_a_full_host_makes_a_short_page_with_every_tenant_in_reach(open_page, crowd):
    page = open_page(crowd)
    assert len(page.texts("tr")) < 80
    for heading, first in ("wait caused", "c1002"), ("CPU", "c1256"), ("CPU", "big"):
        page.click("#tenants th button", heading)
        assert page.column("#tenants", "tenant")[0] == first
    page.click("#tenants th button", "tenant")
    page.driver.refresh()
    assert page.column("#tenants", "tenant")[:4] == ["big", "c1", "c2", "c3"]

    assert page.find(".flame > .others").size["width"] / page.find(".flame").size[
        "width"
    ] == pytest.approx(1257 / 4257, abs=0.01)
    page.click(".flame > .others", "1256 tenants too thin to draw")
    assert page.rows(".thin")[0] == {"tenant": "c77", "samples": "4"}
    page.click(".thin td button")
    assert page.texts(".flame > .tenant") == ["c77"]

    page.type("tenant", "c7")
    assert page.column("#tenants", "tenant") == page.texts(".flame > .tenant") == ["c7"]
    assert page.texts("#blame th") == ["c107"]


def test_a_tree_too_large_for_the_page_keeps_each_functions_own_samples(open_page, tmp_path):
    script = ["tenant id=1 name=jit key=jit kind=container\n"]
    for depth in range(1, 1001):
        script += [f"frame id={depth} space=host-user function=f{depth}\n"]
        script += [f"stack id={depth} caller={depth - 1} frame={depth}\n"]
    for i in range(1, 221):
        script += [f"process id={i} tenant=1 name=p{i}\n"]
        script += [f"sample tenant=1 process={i} space=host-user stack={1000 - i % 3} count=1\n"]
    recording = stage(tmp_path / "a.data", "".join(script) + "seconds 1\n")
    page = open_page(recording)
    assert "under 2 samples may be shown together as [rare callers]" in page.shown("#code")
    assert {row["function"]: int(row["samples"]) for row in page.rows("#functions")} == {
        row["function"]: row["self_samples"]
        for row in recording.rows("functions")
        if row["self_samples"]
    }


def test_an_incident_in_an_hour_is_one_click_away(open_page, served_hour):
    hour = served_hour
    page = open_page(hour)
    page.click("#findings button", "Investigate")
    filters = "--victim", hour.victim, "--from", hour.start_s, "--to", hour.end_s
    assert f"from={hour.start_s}&to={hour.end_s}" in page.driver.current_url
    assert f"while {hour.victim} waited" in page.texts("#code-title")[0]
    assert page.texts("#blame th")[0] == hour.culprit
    assert page.column("#functions", "function")[0] == hour.function
    assert page.find("#functions td").rect["y"] < page.run("return scrollY") + 800
    *_, start, _, end = page.texts("#findings code")[-1].split()
    assert datetime.fromisoformat(start).tzinfo
    window = served.select(hour.path, "SELECT * FROM window", "--from", start, "--to", end)
    assert window == [(hour.start_s * 10**9, hour.end_s * 10**9, 2 * 10**9)]
    assert_culprits_are_reports(page, hour, *filters)
    assert_functions_are_reports(page, hour, *filters)


def test_a_stretch_has_the_incidents_that_the_findings_had_no_room_for(open_page, tmp_path):
    spell = f"{served.CALM}seconds 13\n{served.STARVED}seconds 2\n"
    script = served.run_of_serve(64, served.MIDNIGHT_S) + "looks on\n" + spell * 22
    folder = stage(tmp_path / "served", f"{script}{served.CALM}seconds 30\n")
    judged = {row["start_ns"] for row in folder.rows("findings")}
    other, *_ = [row for row in folder.rows("incidents") if row["start_ns"] not in judged]
    start_s, end_s = other["start_ns"] // 10**9, other["end_ns"] // 10**9
    page = open_page(folder, at=f"#from={start_s}&to={end_s}")
    assert other["finding"] in page.shown("#findings") and len(page.texts(".band")) == 22
    page.click("#findings button", "Investigate")
    filters = "--victim", "web-01", "--from", start_s, "--to", end_s
    assert_functions_are_reports(page, folder, *filters)


def test_the_keyboard_does_all_that_the_pointer_does(open_page, minute):
    page = open_page(minute)

    def focus():
        return page.run("return document.activeElement.dataset.id ?? document.activeElement.id")

    def tab_to(name):
        for _ in range(80):
            page.press(Keys.TAB)
            if focus() == name:
                return
        pytest.fail(f"Tab does not reach {name}")

    tab_to("from")
    page.press(*[Keys.DOWN] * 10, Keys.TAB, *[Keys.UP] * 10)
    tab_to("sort tenants CPU")
    page.press(Keys.ENTER)
    assert focus() == "sort tenants CPU" and page.texts("[aria-sort]") == ["CPU"]
    tab_to("victim vm/2")
    page.press(Keys.ENTER)
    assert_functions_are_reports(page, minute, "--victim", "web-01", "--from", 10, "--to", 50)
    tab_to("frame 0")
    page.press(Keys.DOWN, Keys.RIGHT)
    assert page.shown("#tip").splitlines()[0] == "backup"
    page.press(Keys.ENTER)
    assert page.texts(".flame > .tenant") == ["backup"]
    page.press(Keys.UP, Keys.ENTER)
    assert sorted(page.texts(".flame > .tenant")) == ["backup", "batch"]


def test_a_phone_needs_no_scrolling_sideways(open_page, minute, crowd):
    for recording, at in (crowd, ""), (minute, "#from=10&to=50&victim=web-01&function=main"):
        page = open_page(recording, at=at, width=390)
        assert page.run("return document.documentElement.scrollWidth") <= 390
        assert page.find(".track").size["width"] > 240 and page.find(".flame").size["width"] > 340
    page.drag(".track", 40.5 / 60, 49.5 / 60)
    assert_functions_are_reports(page, minute, "--victim", "web-01", "--from", 40, "--to", 50)


def test_the_charts_come_out_on_paper(open_page, minute):
    page = open_page(minute)
    pdf = base64.b64decode(page.driver.execute_cdp_cmd("Page.printToPDF", {})["data"])
    streams = re.findall(rb"/FlateDecode[^>]*>> stream\n(.*?)\nendstream", pdf, re.S)
    fills = re.findall(rb"(\S+) (\S+) (\S+) rg", b"".join(map(zlib.decompress, streams)))
    inks = {bytes(round(255 * float(part)) for part in fill).hex() for fill in fills}
    # Those of run and wait in the timeline, and of two kinds of frame.
    assert {"3d9a6b", "d6452f", "f5d376", "7fc4e6"} <= inks
