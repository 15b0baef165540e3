"""What a user of perf reaches for. harness/scenes.py has the figures of one second."""

import re

import pytest

from harness.pprof import Profile, fields_of, take_varint
from harness.scenes import contended, crowd, scene
from harness.stage import stage
from harness.traces import imported

# A CPU idles for 60 samples, and serves a softirq meanwhile for 4. The VM waits through 2 more.
IDLE = """
process id=30 tenant=1 name=swapper host_pid=0
frame id=31 space=host-kernel function=do_idle
frame id=32 space=host-kernel function=handle_softirqs
frame id=33 space=host-kernel function=net_rx_action
stack id=34 frame=31
stack id=35 caller=34 frame=32
stack id=36 caller=35 frame=33
sample tenant=1 process=30 space=host-kernel stack=34 count=60
sample tenant=1 process=30 space=host-kernel stack=36 count=4
victim_sample victim=2 tenant=1 process=30 space=host-kernel stack=34 count=2
"""


@pytest.fixture(scope="module")
def busy(tmp_path_factory):
    return stage(tmp_path_factory.mktemp("habits") / "data", scene() + IDLE + contended(1))


def column(rows, name):
    return [row[name] for row in rows]


def tree(recording, *options):
    return [(row["tree"], row["inclusive_samples"]) for row in recording.rows("callers", *options)]


@pytest.mark.parametrize(
    "command", [["report"], ["top", "-b"], ["export", "--format=folded"], ["sql", "SELECT 1"]]
)
def test_i_names_the_file(virtprof, busy, command):
    name, *rest = command
    expected = virtprof(name, busy.path, *rest).stdout
    assert expected and virtprof(name, *rest, "-i", busy.path).stdout == expected
    virtprof(name, busy.path, *rest, f"-i{busy.path}", status=2)


@pytest.mark.parametrize(
    "view, options, name, expected",
    [
        ("tenants", ["--sort", "cpu_ns", "--limit", 2], "tenant", ["batch", "web-01"]),
        ("tenants", ["--sort", "wait", "--limit", 1], "tenant", ["web-01"]),
        ("tenants", ["--sort", "SWITCH/S", "--limit", 1], "tenant", ["web-01"]),
        ("tenants", ["--sort", "tenant"], "tenant", ["batch", "db-02", "host", "web-01"]),
        ("tenants", ["--sort", "kind,tenant"], "tenant", ["batch", "host", "db-02", "web-01"]),
        ("functions", ["--sort", "inclusive", "--limit", 1], "function", ["main"]),
        ("functions", ["--sort", "sym", "--limit", 1], "function", ["[unknown]"]),
        ("functions", ["--process", "sp*", "--limit", 1], "self_fraction", [pytest.approx(2 / 3)]),
        ("functions", ["--process", "spin", "--victim", "web-01"], "self_samples", [35, 0]),
        ("processes", ["--process", "spin"], "samples", [60]),
    ],
)
def test_sort_limit_and_process(busy, view, options, name, expected):
    assert column(busy.rows(view, *options), name) == expected


def test_sort_and_limit_reach_past_the_first_page(virtprof, tmp_path):
    recording = stage(tmp_path / "data", scene() + crowd(700) + "seconds 30")
    last = recording.rows("timeline", "--sort", "end_ns", "--limit", 20_500)[-1]
    assert last["end_ns"] == 30 * 10**9
    assert len(recording.rows("timeline", "--limit", 20_001)) == 20_001
    query = "SELECT -start_ns AS rest FROM timeline ORDER BY 1"
    options = ["--sort", "rest", "--limit", 1, "--format", "json"]
    assert virtprof("sql", recording.path, query, *options).rows == [{"rest": 0}]


def test_diff_sorts_and_limits(virtprof, busy):
    options = ["--sort", "a_cpu_fraction", "--limit", 1, "--format", "json"]
    assert column(virtprof("diff", busy.path, busy.path, *options).rows, "tenant") == ["batch"]


@pytest.mark.parametrize(
    "arguments, status, message",
    [
        (["report", "--sort", "cpu_nss"], 2, "did you mean cpu_ns?"),
        (["report", "--sort", "zzz"], 2, "the columns are tenant, "),
        (["report", "--sort", "comm"], 2, "the views functions, processes"),
        (["report", "--limit", "0"], 2, "rows from 1"),
        (["report", "--view", "callers", "--sort", "self"], 2, "an order of its own"),
        (["report", "--view", "steal", "--function", "main"], 2, "--view callers"),
        (["report", "--function", "hot_alfa"], 1, "did you mean hot_alpha?"),
        (["report", "--process", "spun"], 1, "did you mean spin?"),
        (["report", "--comms=spin"], 2, "hint: use --process GLOB"),
        (["report", "-g"], 2, "hint: use --view callers"),
        (["export", "--time", "1,2"], 2, "hint: use --from TIME"),
        (["top", "--stdio"], 2, "hint: use -b"),
        (["record", "--freq=9"], 2, "hint: use -F HZ"),
    ],
)
def test_a_mistake_gets_the_way_out(virtprof, busy, arguments, status, message):
    assert message in virtprof(*arguments, busy.path, status=status).stderr


def test_a_view_that_process_does_not_narrow_says_so(busy):
    assert "--process does not narrow" in busy.report("steal", "--process", "spin")["warnings"][0]


@pytest.mark.parametrize(
    "options, stacks",
    [
        ([], {"[interrupts];handle_softirqs;net_rx_action": 4}),
        (["--idle"], {"swapper;do_idle": 60, "swapper;do_idle;handle_softirqs;net_rx_action": 4}),
        (["--victim", "web-01"], {"swapper;do_idle": 2}),
    ],
)
def test_idle_samples_leave_functions_and_the_exports_together(virtprof, busy, options, stacks):
    options = ["--tenant", "host", *options]
    folded = virtprof("export", busy.path, "--format", "folded", *options).stdout
    lines = re.findall(r"^host;(.*) (\d+)$", folded.replace("_[k]", ""), re.M)
    assert {stack: int(count) for stack, count in lines} == stacks
    profile = Profile(virtprof("export", busy.path, "--format", "pprof", *options).raw)
    counts = [take_varint(fields_of(sample)[2][0], 0)[0] for sample in profile.samples]
    assert sum(counts) == sum(stacks.values())
    for view in "functions", "callers":
        assert busy.total(view, "self_samples", *options) == sum(stacks.values())


def test_idle_samples_leave_perfs_text_too_though_it_has_no_pids(tmp_path):
    sample = (
        "{:>16} {:5} [000] 100.{:03}000: 1000 cpu-clock: ffffffff81000100 {} ([kernel.kallsyms])\n"
    )
    text = sample.format("swapper", 0, 1, "do_idle") + sample.format("sh", 9, 2, "do_fork")
    recording = imported(tmp_path, text)
    assert column(recording.rows("functions"), "function") == ["do_fork"]
    assert len(recording.rows("functions", "--idle")) == 2


def test_processes_still_has_the_idle_task(busy):
    assert busy.row("processes", process="swapper")["samples"] == 64


def test_the_call_tree_branches_only_where_the_stacks_do(busy):
    assert tree(busy, "--tenant", "batch") == [
        ("spin", 60),
        ("`- main", 60),
        ("   |- hot_alpha", 40),
        ("   |- libc.so.6+0x9a1b0", 15),
        ("   `- walk", 5),
        ("      step", 5),
        ("      walk", 5),
        ("      step", 5),
    ]


def test_a_function_has_its_callers_and_its_callees(virtprof, busy):
    assert tree(busy, "--function", "walk") == [
        ("walk", 5),
        ("|- called by step", 5),
        ("|  <- walk", 5),
        ("|  <- main", 5),
        ("|  in process spin", 5),
        ("`- calls step", 5),
    ]
    text = virtprof("report", busy.path, "--function", "hot_alpha").stdout
    assert re.search(r"^42.6% +42.6% +batch +hot_alpha$", text, re.M)


def test_small_branches_are_summed(tmp_path):
    script = "sample tenant=3 process=6 stack=21 count=9000\n" + "".join(
        f"frame id={n} space=host-user function=f{n}\nstack id={n} caller=20 frame={n}\n"
        f"sample tenant=3 process=6 stack={n} count=1\n"
        for n in range(100, 1100)
    )
    recording = stage(tmp_path / "data", scene() + script + "seconds 1")
    assert tree(recording)[2:] == [("   |- hot_alpha", 9000), ("   `- [others]", 1000)]


def test_a_guests_containers_keep_their_functions_apart(tmp_path):
    script = "".join(
        f"process id={n} tenant=2 name=app container={name}\n"
        f"sample tenant=2 process={n} stack=20 count={n}\n"
        for n, name in ((40, "shop"), (30, "blog"))
    )
    recording = stage(tmp_path / "data", scene() + script + "seconds 1")
    for view in "functions", "callers":
        rows = recording.rows(view, function="main")
        assert [(row["container"], row["self_samples"]) for row in rows] == [
            ("shop", 40),
            ("blog", 30),
        ]
