"""Incidents within a longer recording: their times, their culprits, and one finding for each."""

import pytest

from harness.scenes import HOSTILE
from harness.stage import stage, word

S = 1_000_000_000

HOST = """
meta stalls=1
meta started_ns=1740834000s
tenant id=1 name=host key=host kind=host
tenant id=2 name=web-01 key=vm/2 kind=vm
tenant id=3 name=batch key=container/3 kind=container runtime=docker runtime_id=c3
tenant id=4 name=cron key=service/4 kind=service runtime=systemd runtime_id=cron.service
vcpu id=5 tenant=2 vcpu=0
process id=6 tenant=1 name=updatedb host_pid=66
process id=7 tenant=4 name=backup host_pid=77
frame id=8 space=host-user function=deflate
stack id=9 frame=8
"""
WEB, BATCH, CRON = 2, 3, 4


def runs(tenant, cpu_ms, **behind):
    """One second of a tenant. BEHIND has the milliseconds that it waited behind each other one."""
    role, waited = "vcpu" if tenant == WEB else "task", sum(behind.values())
    lines = f"usage tenant={tenant} role={role} cpu_ns={cpu_ms}ms wait_ns={waited}ms quota_ns=0\n"
    for name, ms in behind.items():
        culprit = dict(host=1, web=WEB, batch=BATCH, cron=CRON)[name]
        row = f"victim={tenant} culprit={culprit} wait_ns={ms}ms"
        row += f" cause={'neighbour' if culprit in (WEB, BATCH) else 'host'}"
        lines += f"blame role={role} {row}\nheavy_wait {row}\n"
    return lines


def calm(seconds):
    return f"{runs(WEB, 1000)}seconds {seconds}\n"


def cron_job(seconds):
    sample = "victim_sample victim=2 tenant=4 process=7 stack=9 count=50\n"
    return f"{runs(WEB, 500, cron=500)}{runs(CRON, 500, web=500)}{sample}seconds {seconds}\n"


def stall(at_ms, length_ms, cause, more="", tenant=WEB, tid=50):
    role = "role=vcpu vcpu=5" if tenant == WEB else "role=task"
    return (
        f"stall tenant={tenant} {role} host_tid={tid} began_ns={at_ms}ms cause={cause} {more}"
        f" part_ns={length_ms}ms ends=1 duration_ns={length_ms}ms\n"
    )


def freeze(second):
    at_ms = second * 1000 + 250
    return (
        runs(WEB, 600, host=400)
        + "usage tenant=1 role=task cpu_ns=400ms wait_ns=0\n"
        + stall(at_ms, 400, "host", "culprit=1 process=updatedb")
        + f"stall_sample host_tid=50 began_ns={at_ms}ms process=6 stack=9 count=4\nseconds 1\n"
    )


@pytest.fixture
def findings(tmp_path):
    def findings(script, *options, host=HOST):
        path = tmp_path / f"{len(list(tmp_path.iterdir()))}.data"
        return stage(path, host + script).rows("findings", *options)

    return findings


def brief(rows):
    columns = "code", "tenant", "culprit"
    return [(*map(row.get, columns), row["start_ns"] / S, row["end_ns"] / S) for row in rows]


@pytest.mark.parametrize("before, after", [(3, 1), (100, 200)])
def test_a_short_job_is_the_culprit_and_no_victim(findings, before, after):
    rows = findings(calm(before) + cron_job(2) + calm(after))
    assert brief(rows) == [("host-work", "web-01", "cron", before, before + 2)]
    assert rows[0]["finding"].startswith(f"From {before}.0 s to {before + 2}.0 s (")
    assert rows[0]["finding"].endswith(": 50% behind service cron (backup, in deflate).")
    assert "cron went from 0.00 to 0.50 CPUs" in rows[0]["evidence"]
    assert rows[0]["command"] == "systemctl set-property --runtime cron.service CPUQuota=3%"


def test_the_job_that_began_the_trouble_blames_nobody_when_it_is_asked_about(findings):
    [row] = findings(calm(3) + cron_job(2) + calm(5), "--tenant", "cron")
    assert row["culprit"] is None and "its own demand rose" in row["evidence"]
    assert row["command"].endswith(" --from 3 --to 5 --view processes --victim cron")


def test_a_rise_is_seen_from_before_the_window(findings):
    rows = findings(calm(10) + cron_job(10), "--from", "10")
    assert brief(rows) == [("host-work", "web-01", "cron", 10, 20)]


def test_a_rise_is_seen_across_intervals_as_long_as_those_of_serve(findings):
    rows = findings(calm("36 12") + cron_job("12 12") + calm("12 12"))
    assert brief(rows) == [("host-work", "web-01", "cron", 36, 48)]


def test_a_large_loss_is_not_hidden_behind_its_rivals_small_one(findings):
    script = f"tenant id=3 weight=1000\n{runs(WEB, 170, batch=830)}{runs(BATCH, 830, web=170)}"
    assert "web-01" in {row["tenant"] for row in findings(script + "seconds 5")}


def test_the_lesser_share_of_a_wait_is_no_second_finding(findings):
    own = "usage tenant=2 role=vcpu wait_ns=150ms\nblame victim=2 role=vcpu cause=self wait_ns=150ms\n"
    [row] = findings(f"{runs(WEB, 550, batch=300)}{own}{runs(BATCH, 300)}seconds 5")
    assert (row["code"], row["covers"]) == ("noisy-neighbour", "own-threads")


def behind_cron(role, cpu_ms, wait_ms):
    row = f"victim=2 cause=host culprit=4 wait_ns={wait_ms}ms"
    return f"""usage tenant=2 role={role} cpu_ns={cpu_ms}ms wait_ns={wait_ms}ms quota_ns=0
        blame role={role} {row}
        heavy_wait {row}
    """


@pytest.mark.parametrize(
    "second, is_victim",
    [
        (behind_cron("emulator", 800, 250), False),
        (behind_cron("emulator", 300, 100) + behind_cron("vcpu", 800, 110), False),
        (behind_cron("emulator", 300, 100) + behind_cron("vcpu", 700, 300), True),
        (behind_cron("vhost", 400, 400) + behind_cron("vcpu", 990, 10), True),
    ],
    ids=["being-started", "booting", "its-vcpu-starves", "its-vhost-starves"],
)
def test_a_burst_in_a_vms_other_threads_is_no_incident(findings, second, is_victim):
    rows = findings(f"{calm(3)}{second}seconds 3\n{calm(10)}")
    assert [row["code"] for row in rows] == ["host-work"] * is_victim


@pytest.mark.parametrize("own_ms, codes", [(150, []), (500, ["own-threads"])])
def test_a_burst_of_its_own_work_is_an_incident_only_if_it_is_large(findings, own_ms, codes):
    own = f"""usage tenant=2 role=vcpu wait_ns={own_ms}ms
        heavy_wait victim=2 cause=self wait_ns={own_ms}ms
    """
    rows = findings(f"{calm(30)}{runs(WEB, 930 - own_ms, cron=70)}{own}seconds 3\n{calm(30)}")
    assert [row["code"] for row in rows] == codes


def test_a_job_that_gives_way_by_design_does_not_overcommit_the_host(findings):
    full = "cpu cpu=0\ncpu_time cpu=0 wall_ns=1s idle_ns=0\n"
    scene = f"{full}{runs(WEB, 850, batch=150)}{runs(BATCH, 150, web=850)}seconds 5"
    assert "overcommitted" in {row["code"] for row in findings(scene)}
    rows = findings("tenant id=3 weight=15\n" + scene)
    assert "overcommitted" not in {row["code"] for row in rows}


def test_a_parallel_build_is_not_critical(findings):
    script = """usage tenant=3 role=task cpu_ns=2s wait_ns=6s quota_ns=0
        blame victim=3 role=task cause=self culprit=3 wait_ns=6s
        seconds 5"""
    assert [(row["code"], row["severity"]) for row in findings(script)] == [
        ("own-threads", "warning")
    ]


def test_an_incident_needs_no_detail_period_to_have_a_culprit(findings):
    lines = (calm(13) + cron_job(2) + calm(5)).splitlines()
    script = "\n".join(line for line in lines if not line.startswith("blame"))
    assert brief(findings(script)) == [("host-work", "web-01", "cron", 13, 15)]


def test_a_recording_with_no_list_of_heavy_waits_has_incidents_too(findings):
    lines = (calm(30) + cron_job(2) + calm(30)).splitlines()
    script = "\n".join(line for line in lines if not line.startswith("heavy_wait"))
    rows = findings(script, host=HOST.replace("meta stalls=1", ""))
    assert brief(rows) == [("host-work", "web-01", "cron", 30, 32)]


def test_two_incidents_have_their_own_culprits(findings):
    batch = f"{runs(WEB, 400, batch=600)}{runs(BATCH, 600, web=400)}seconds 3\n"
    assert brief(findings(calm(5) + cron_job(2) + calm(10) + batch + calm(5))) == [
        ("noisy-neighbour", "web-01", "batch", 17, 20),
        ("host-work", "web-01", "cron", 5, 7),
    ]


def test_a_peak_within_steady_trouble_is_an_incident_of_its_own(findings):
    steady = f"{runs(WEB, 850, batch=150)}{runs(BATCH, 150)}seconds 30\n"
    peak = f"{runs(WEB, 400, batch=100, cron=500)}{runs(BATCH, 100)}{runs(CRON, 500)}seconds 2\n"
    assert brief(findings(steady + peak + steady)) == [
        ("host-work", "web-01", "cron", 30, 32),
        ("noisy-neighbour", "web-01", None, 0, 62),
    ]


@pytest.mark.parametrize("pause", [2, 6])
def test_a_job_that_keeps_coming_back_never_makes_the_steady_vm_a_culprit(findings, pause):
    job = f"{runs(WEB, 500, batch=500)}{runs(BATCH, 500, web=500)}seconds 2\n"
    script = calm(pause) + (job + calm(pause)) * 30
    rows = findings(script, "--from", str(pause), "--to", str(30 * (pause + 2)))
    assert {(row["tenant"], row["culprit"]) for row in rows} == {("web-01", "batch")}
    assert not any(row["culprit"] for row in findings(job + script, "--tenant", "batch"))


def test_a_passing_wait_is_no_incident(findings):
    assert findings(f"{calm(10)}{runs(WEB, 700, batch=300)}seconds 1\n{calm(10)}") == []


def test_more_incidents_than_are_judged_are_warned_of(tmp_path):
    report = stage(tmp_path / "data", HOST + (calm(30) + cron_job(2)) * 25).report("findings")
    assert len(report["rows"]) == 20 and "25 spells of trouble" in report["warnings"][0]


def test_equals_contend_in_one_finding_with_no_culprit_and_no_cap(findings):
    [row] = findings(f"{runs(WEB, 480, batch=520)}{runs(BATCH, 520, web=480)}seconds 5")
    assert (row["tenant"], row["culprit"]) == ("web-01", None)
    assert "They contend" in row["evidence"] and "batch lost 48%" in row["evidence"]
    assert row["command"].startswith("virtprof report ")


@pytest.mark.parametrize("weight, culprit", [(100, "batch"), (400, None)])
def test_a_share_is_weighted(findings, weight, culprit):
    script = f"tenant id=3 weight={weight}\n{runs(WEB, 200, batch=800)}{runs(BATCH, 800, web=200)}"
    [row] = findings(script + "seconds 5")
    assert (row["tenant"], row["culprit"]) == ("web-01", culprit)


def test_a_tenant_that_is_meant_to_give_way_is_in_no_critical_trouble(findings):
    [row] = findings(f"tenant id=3 weight=1\n{runs(WEB, 990)}{runs(BATCH, 10, web=990)}seconds 5")
    assert row["severity"] == "warning" and "gives way by design" in row["evidence"]


def test_what_a_limit_keeps_from_the_victim_is_no_excess_of_its_rivals(findings):
    held = "usage tenant=3 role=task wait_ns=400ms quota_ns=400ms\n"
    rows = findings(f"{runs(BATCH, 200, web=400)}{held}{runs(WEB, 800)}seconds 5")
    assert {row["code"]: row["culprit"] for row in rows} == {
        "own-quota": None,
        "noisy-neighbour": None,
    }


def test_what_a_large_tenant_uses_on_other_cpus_is_no_reason(findings):
    placements = """placement tenant=2 cpu=0 run_ns=500ms wait_ns=500ms
        placement tenant=3 cpu=0 run_ns=500ms wait_ns=0
        placement tenant=3 cpu=1 run_ns=1s wait_ns=0\n"""
    [row] = findings(f"{runs(WEB, 500, batch=500)}{runs(BATCH, 1500)}{placements}seconds 5")
    assert row["culprit"] is None


def test_a_culprit_on_the_host_is_named_by_its_process(findings):
    sample = "victim_sample victim=2 tenant=1 process=6 stack=9 count=50\n"
    [row] = findings(f"{calm(5)}{runs(WEB, 500, host=500)}{runs(1, 500)}{sample}seconds 2")
    assert (row["culprit"], row["culprit_key"]) == ("updatedb", "host")
    assert row["finding"].endswith("50% behind the host's updatedb (in deflate).")


def test_the_service_that_lets_the_operator_in_is_never_capped(findings):
    [row] = findings("tenant id=4 runtime_id=ssh.service\n" + calm(3) + cron_job(2))
    assert row["culprit"] == "cron" and row["command"].startswith("virtprof report ")


@pytest.mark.parametrize("gap", [1, 6])
def test_three_freezes_are_one_finding_that_names_the_process(findings, gap):
    seconds = [gap + (gap + 1) * n for n in range(3)]
    rows = findings("".join(calm(gap) + freeze(second) for second in seconds))
    assert brief(rows) == [("stall", "web-01", "updatedb", gap + 0.25, seconds[-1] + 0.65)]
    assert rows[0]["finding"].endswith(
        "web-01 stood still 3 times, for up to 400 ms, waiting for a CPU behind the host's updatedb"
        " (in deflate)."
    )


def test_a_stall_is_not_lost_with_the_window_that_gives_way_to_a_later_incident(findings):
    early = runs(WEB, 880, host=120) + stall(3250, 120, "host", "culprit=1 process=spin")
    sample = "victim_sample victim=2 tenant=1 process=6 stack=9 count=50\n"
    late = f"{runs(WEB, 200, host=800)}{runs(1, 800)}{sample}seconds 4\n"
    rows = findings(f"{calm(3)}{early}seconds 1\n{calm(5)}{late}{calm(3)}")
    assert [(row["code"], row["culprit"]) for row in rows] == [
        ("host-work", "updatedb"),
        ("stall", "spin"),
    ]


@pytest.mark.parametrize("length_ms, codes", [(99, []), (100, ["stall"])])
def test_a_single_stall_is_a_finding_from_100_ms(findings, length_ms, codes):
    rows = findings(calm(60) + stall(60_100, length_ms, "memory") + calm(1) + calm(60))
    assert [row["code"] for row in rows] == codes


def test_a_stopped_vm_loses_only_its_vcpus_time_and_its_function_is_not_the_culprits(findings):
    stop = "culprit=3 process=sh stack=9"
    helper = stall(100, 200, "paused", stop, tid=51).replace("role=vcpu vcpu=5", "role=emulator")
    blocked = "blocked_time tenant=2 role=vcpu cause=paused blocked_ns=200ms\n"
    [row] = findings(f"{stall(100, 200, 'paused', stop)}{helper}{blocked}{runs(WEB, 800)}seconds 1")
    assert row["impact_fraction"] == 0.2 and row["finding"].endswith("by container batch (sh).")


def test_a_container_that_hangs_on_its_files_is_not_healthy(findings):
    hang = stall(0, 2000, "disk", tenant=BATCH).replace("ends=1", "ends=0")
    [row] = findings(f"{runs(BATCH, 1)}{hang}seconds 2")
    assert (row["code"], row["severity"]) == ("stall", "critical")


def test_a_container_may_stop_its_own_job(findings):
    stop = stall(0, 900, "paused", "culprit=3", tenant=BATCH)
    assert findings(f"{runs(BATCH, 100)}{stop}seconds 1") == []


def test_a_containers_wait_for_its_own_files_is_no_stall(findings):
    assert findings(runs(BATCH, 100) + stall(100, 300, "disk", tenant=BATCH) + "seconds 1") == []


@pytest.mark.parametrize(
    "source, expected",
    [
        ("neighbour culprit=3", [("noisy-neighbour", "stall")]),
        ("host culprit=1", [("noisy-neighbour", None), ("stall", None)]),
    ],
)
def test_a_wait_takes_in_only_the_stalls_that_are_part_of_it(findings, source, expected):
    busy = runs(WEB, 500, batch=500) + runs(BATCH, 500)
    rows = findings(f"{busy}{stall(100, 150, source)}seconds 1\n{busy}seconds 9")
    assert [(row["code"], row["covers"]) for row in rows] == expected


def test_stalls_in_a_long_run_queue_blame_none_of_those_in_it(findings):
    stalls = "".join(
        stall(at_ms, 150, f"{cause} culprit={culprit}").replace("part_ns=150ms", "part_ns=9ms")
        for at_ms, cause, culprit in [(100, "neighbour", BATCH), (500, "host", CRON)]
    )
    [row] = findings(stalls + calm(1))
    assert row["culprit"] is None and row["finding"].endswith("behind many others.")


def test_bursts_that_a_limit_stretches_get_a_cpu_for_each_thread(findings):
    """They are held for 3% of the window, which is under any threshold of load."""
    script = "tenant id=3 quota_us=40000 period_us=100000\n"
    for second in 0, 5, 10:
        script += "usage tenant=3 role=task cpu_ns=120ms wait_ns=160ms quota_ns=160ms\n"
        for tid in 51, 52:
            script += stall(second * 1000 + 20, 80, "quota", tenant=BATCH, tid=tid)
        script += "seconds 1\nseconds 4\n"
    [row] = findings(script)
    assert (row["code"], row["command"]) == ("own-quota", "docker update --cpus 2.2 batch")
    assert "stalled it 3 times, for up to 80.0 ms" in row["evidence"]


def test_no_higher_limit_is_advised_at_a_steady_tenants_cost(findings):
    script = f"""{runs(WEB, 800)}usage tenant=3 role=task cpu_ns=200ms wait_ns=800ms quota_ns=800ms
        cpu_time cpu=0 wall_ns=1s idle_ns=0
        placement tenant=2 cpu=0 run_ns=800ms
        seconds 2"""
    [row] = findings(script)
    assert row["command"] is None and "would take from other tenants" in row["advice"]


def verdict(virtprof, tmp_path, script):
    path = stage(tmp_path / "data", script).path
    return virtprof("report", path, "--view", "findings").stdout.splitlines()[-1]


MEASURES = {
    "stalls": "meta stalls=1",
    "packet drops": "meta knows_nets=1",
    "interrupts": "interrupt tenant=2 cpu=0 hard_ns=1ms soft_ns=0",
}


@pytest.mark.parametrize("subject", MEASURES)
@pytest.mark.parametrize("is_measured", [True, False])
def test_healthy_says_what_was_checked(virtprof, tmp_path, subject, is_measured):
    script = HOST.replace("meta stalls=1", MEASURES[subject] if is_measured else "")
    script += f"budget vcpu=5 wall_ns=1s run_ns=1s wait_ns=0\n{calm(2)}"
    checked, _, missed = verdict(virtprof, tmp_path, script).partition("Not checked:")
    assert checked.startswith("Healthy. Checked: ") and "CPU waits" in checked
    assert (subject in checked, subject in missed) == (is_measured, not is_measured)
    assert "not readable" not in missed


@pytest.mark.parametrize("second", [calm(1), cron_job(1)], ids=["healthy", "with-a-finding"])
def test_lost_data_is_said_beside_the_verdict(virtprof, tmp_path, second):
    script = f"{HOST}quality_count what=events_without_room count=7\n{second}"
    assert "some threads were not followed" in verdict(virtprof, tmp_path, script)


def test_a_hostile_name_stays_text_in_the_verdict(virtprof, tmp_path):
    script = f"""{HOST}meta knows_storage=1
        meta times_io_limits=1
        tenant id=2 name={word(HOSTILE)}
        storage_gap tenant=2 reason=unseen span_ns=1s
        {calm(1)}"""
    line = verdict(virtprof, tmp_path, script)
    assert "script>" in line and line.isprintable()


def test_a_tenant_that_never_ran_leads_the_summary(virtprof, tmp_path):
    script = f"{HOST}blocked_time tenant=3 role=task cause=paused blocked_ns=1s\n{calm(2)}"
    lines = virtprof("report", stage(tmp_path / "data", script).path).stdout.splitlines()
    assert lines[3].split() == "batch container 2.00 s 2.00 s 100.0% 100.0%".split()


def test_the_summary_leads_with_lost_time_in_the_findings_own_whole(virtprof, tmp_path):
    script = f"{HOST}{runs(WEB, 200, batch=250, cron=50)}{runs(BATCH, 500)}seconds 4"
    lines = virtprof("report", stage(tmp_path / "data", script).path).stdout.splitlines()
    assert [line.split() for line in lines[2:4]] == [
        ["TENANT", "KIND", "WANTED", "LOST", "SHARE", "NEIGHBOUR", "HOST"],
        ["web-01", "vm", "2.00", "s", "1.20", "s", "60.0%", "50.0%", "10.0%"],
    ]
    assert "60% of the time that it wanted to run: 50% behind container batch, 10%" in " ".join(
        " ".join(lines).split()
    )
