"""The findings on disks and the view `storage`, from staged recordings."""

import pytest

from harness.stage import stage, word

WEB, DB, BATCH, BACKUP = 2, 3, 4, 5
HOST = """
meta knows_storage=1
meta times_io_limits=1
meta cgroup_version=2
meta cgroup_mount=/sys/fs/cgroup
meta io_cgroup_version=2
meta io_cgroup_mount=/sys/fs/cgroup
meta has_systemd=1
tenant id=1 name=host key=host kind=host
tenant id=2 name=web-01 key=2 kind=vm runtime=libvirt-qemu runtime_id=u2 cgroup=/qemu-1-web-01.scope
tenant id=3 name=db-02 key=3 kind=vm runtime=libvirt-qemu runtime_id=u3 cgroup=/qemu-2-db-02.scope
tenant id=4 name=batch key=4 kind=container runtime=lxc cgroup=/lxc.payload.batch
tenant id=5 name=backup.service key=5 kind=service runtime=systemd cgroup=/backup.service
"""


def felt(tenant, op, requests, each_ms, size=4096, more="held_ns=0", disk="vda"):
    return (
        f"guest_disk tenant={tenant} disk={disk} op={op} requests={requests} bytes={requests * size}"
        f" latency_ns={round(requests * each_ms)}ms span_ns=1s {more}\n"
    )


def served(tenant, each_ms, reads=0, writes=0, size=4096, flushes=0, flush_ms=0, is_async=False):
    time = f"{round((reads + writes) * each_ms)}ms"
    return (
        f"disk tenant={tenant} device=sda reads={reads} writes={writes} read_bytes={reads * size}"
        f" write_bytes={writes * size} queue_ns=0 device_ns={time} flushes={flushes}"
        f" flush_ns={flushes * flush_ms}ms async_writes={writes * is_async}"
        f" async_ns={time if is_async else 0} span_ns=1s\n"
    )


def reads(tenant, requests, each_ms):
    rows = served(tenant, each_ms, reads=requests)
    return rows + felt(tenant, "read", requests, each_ms) if tenant in (WEB, DB) else rows


@pytest.fixture
def staged(tmp_path):
    return lambda rows, host=HOST: stage(tmp_path / "data", f"{host}{rows}seconds 10\n")


def pick(recording, *columns):
    return [tuple(row[column] for column in columns) for row in recording.rows("findings")]


@pytest.mark.parametrize("percent", [60, 72, 76, 95])
def test_a_flooder_is_named_whatever_its_share(staged, percent):
    recording = staged(reads(WEB, 100 - percent, 200) + reads(DB, percent, 200))
    assert pick(recording, "code", "tenant", "culprit") == [("disk-neighbour", "web-01", "db-02")]
    [finding] = recording.rows("findings")
    assert f"db-02 had {percent}% of that device's time" in finding["evidence"]
    cap = f"virsh blkdeviotune db-02 vda --total-iops-sec {percent // 4} --live"
    assert finding["command"] == cap


@pytest.mark.parametrize(
    "rows, command",
    [
        (
            served(BACKUP, 200, reads=80, size=1_000_000),
            "systemctl set-property --runtime backup.service 'IOReadBandwidthMax=/dev/sda 20000000'",
        ),
        (
            served(BATCH, 200, writes=80, is_async=True),
            "echo $(cat /sys/block/sda/dev) wiops=20 > /sys/fs/cgroup/lxc.payload.batch/io.max",
        ),
        (served(1, 200, reads=800), "--view disks"),
        # Its busiest disk is not the one on this device.
        (reads(DB, 80, 200) + felt(DB, "read", 9000, 1, disk="vdb"), "--view disks"),
    ],
    ids=["service", "container", "host", "another disk"],
)
def test_a_cap_is_in_the_words_of_what_runs_the_culprit(staged, rows, command):
    finding = staged(reads(WEB, 5, 200) + rows).row("findings", tenant="web-01")
    assert finding["code"] == "disk-neighbour" and finding["command"].endswith(command)


def test_a_flush_is_the_doing_of_whoever_wrote(staged):
    victim = felt(WEB, "flush", 1, 1000, size=0) + served(
        WEB, 1, writes=1, flushes=1, flush_ms=1000
    )
    writer = felt(DB, "write", 200, 1) + served(DB, 0.5, writes=200)
    assert pick(staged(victim + writer), "code", "culprit") == [("disk-neighbour", "db-02")]


def test_a_slow_flush_is_not_the_doing_of_a_neighbour_that_writes_little(staged):
    victim = felt(WEB, "flush", 3, 300, size=0) + served(WEB, 1, writes=3, flushes=3, flush_ms=300)
    assert pick(staged(victim + served(BATCH, 1, writes=10)), "code") == [("slow-disk",)]


def test_equals_that_fill_a_device_contend_and_none_is_capped(staged):
    recording = staged("".join(reads(tenant, 100, 30) for tenant in (WEB, DB, BATCH)))
    assert pick(recording, "code", "culprit") == [("disk-neighbour", None)] * 3
    assert all(command.endswith("--view disks") for (command,) in pick(recording, "command"))


def test_a_device_that_each_would_find_slow_alone_is_the_cause(staged):
    recording = staged("".join(reads(tenant, 3, 324) for tenant in (WEB, DB, BATCH)))
    assert pick(recording, "code", "culprit") == [("slow-disk", None)] * 3
    claim = recording.row("findings", tenant="web-01")["finding"]
    assert claim == "web-01's reads from vda took 324 ms each, because the host's sda is slow."


def test_the_main_user_of_a_slow_device_is_not_its_culprit(staged):
    recording = staged(reads(WEB, 3, 324) + served(BACKUP, 500, writes=1))
    assert pick(recording, "code", "tenant")[0] == ("slow-disk", "web-01")


@pytest.mark.parametrize(
    "rows",
    [
        reads(WEB, 5000, 0.2) + reads(DB, 50000, 0.2),
        reads(WEB, 33, 30),
        felt(WEB, "write", 400, 300, size=1 << 20),
        served(BATCH, 300, writes=30, is_async=True),
        reads(WEB, 33, 30) + served(1, 30, writes=66),
    ],
    ids=["quick", "a spindle", "a deep queue", "writeback", "its own journal"],
)
def test_no_alarm(staged, rows):
    assert staged(rows).rows("findings") == []


def test_storage_that_the_host_does_not_see_is_still_slow(staged):
    finding = staged(felt(WEB, "write", 3, 300)).row("findings", code="slow-disk")
    assert "NFS" in finding["evidence"]


def test_time_that_goes_in_the_vmm_points_to_its_settings(staged):
    host = HOST + "tenant id=2 emulated_disk=ide io_threads=0\n"
    finding = staged(felt(WEB, "read", 9, 100) + served(WEB, 1, reads=9), host).row("findings")
    assert "emulated ide disk" in finding["advice"] and "no I/O thread" in finding["advice"]


@pytest.mark.parametrize("held", ["1s", "0"], ids=["steady", "in bursts"])
def test_a_limit_of_libvirts_comes_before_a_busy_neighbour(staged, held):
    limit = f"setting=write_iops_sec=4 held_ns={held}"
    rows = felt(WEB, "write", 2, 390, more=limit) + served(WEB, 1, writes=2) + reads(DB, 9000, 1)
    recording = staged(rows)
    lift = "virsh blkdeviotune web-01 vda --write-iops-sec 0 --write-iops-sec-max 0 --live"
    assert pick(recording, "code", "command") == [("disk-limit", lift)]
    assert recording.row("storage", tenant="web-01")["limit"] == "write_iops_sec=4"


@pytest.mark.parametrize(
    "rows",
    [
        reads(WEB, 10, 1),
        reads(WEB, 10, 15),
        reads(WEB, 10, 15) + reads(DB, 80, 15),
    ],
    ids=["quick", "a spindle", "a busy spindle"],
)
def test_slow_storage_elsewhere_is_not_put_down_to_the_vms_local_disk(staged, rows):
    remote = felt(WEB, "write", 3, 300, more="setting=write_iops_sec=20 held_ns=0", disk="vdb")
    finding = staged(rows + remote).row("findings", tenant="web-01")
    assert (finding["code"], finding["culprit"]) == ("slow-disk", None)
    assert finding["finding"] == "web-01's writes to vdb took 300 ms each."


@pytest.mark.parametrize("limit", ["total_iops_sec=5000", "read_bytes_sec=100000000"])
def test_a_limit_that_is_far_off_is_no_cause(staged, limit):
    rows = felt(WEB, "read", 9, 100, more=f"setting={limit} held_ns=0") + served(WEB, 1, reads=9)
    finding = staged(rows).row("findings")
    assert finding["code"] == "slow-disk" and "in its VMM" in finding["advice"]


def throttle(device="sda", setting="riops=10", cgroup="/lxc.payload.batch"):
    keys = f"device={word(device)} setting={word(setting)} cgroup={word(cgroup)}"
    return f"disk_throttle tenant={BATCH} {keys} held_ns=900ms requests=10 wait_ns=900ms\n"


def test_a_cgroups_limit_is_timed(staged):
    recording = staged(throttle() + served(BATCH, 1, reads=10))
    assert recording.row("disks")["limit_ns"] == 9e9
    finding = recording.row("findings", code="disk-limit")
    assert "by 90 ms each" in finding["evidence"].replace("90.0", "90")
    assert finding["command"].endswith("riops=max > /sys/fs/cgroup/lxc.payload.batch/io.max")


@pytest.mark.parametrize(
    "keys", [dict(device="sda); id #"), dict(setting="r;id=1"), dict(cgroup="/kubepods/x")], ids=str
)
def test_no_command_is_made_of_a_name_that_is_not_safe(staged, keys):
    assert pick(staged(throttle(**keys)), "code", "command") == [("disk-limit", None)]


def test_a_limit_in_an_older_recording_is_still_found(staged):
    row = f"disk_limit tenant={BATCH} device=sda setting=riops=10 held_ns=1s\n"
    assert "riops=10" in staged(row).row("findings", code="disk-limit")["evidence"]


def test_a_short_flood_is_an_incident_with_its_times(tmp_path):
    calm = reads(WEB, 2000, 1) + "seconds 100\n"
    flood = reads(WEB, 5, 200) + reads(DB, 80, 200) + "seconds 5\n"
    finding = stage(tmp_path / "data", HOST + calm + flood + calm).row("findings")
    assert (finding["code"], finding["culprit"]) == ("disk-neighbour", "db-02")
    assert (finding["start_ns"], finding["end_ns"]) == (100e9, 105e9)


def test_a_burst_that_a_quick_device_keeps_up_with_is_no_alarm(tmp_path):
    burst = served(BATCH, 64, reads=2000) + "seconds 5\n"
    assert stage(tmp_path / "data", HOST + burst + "seconds 200\n").rows("findings") == []


def test_a_containers_wait_for_files_is_shown_and_judged(staged):
    row = f"blocked_time tenant={BATCH} role=task cause=disk op=flush blocked_ns=800ms sleeps=2\n"
    recording = staged(row)
    waited = recording.row("storage", tenant="batch")
    assert (waited["op"], waited["requests"], waited["latency_ns"]) == ("flush", None, 8e9)
    assert pick(recording, "code", "tenant") == [("slow-disk", "batch")]


def test_a_disk_that_hangs_shows_in_the_vmms_threads(staged):
    row = f"blocked_time tenant={WEB} role=io cause=disk op=write blocked_ns=1s sleeps=0\n"
    assert pick(staged(row), "code", "tenant") == [("slow-disk", "web-01")]


@pytest.mark.parametrize("seconds, found", [(4, False), (20, True)])
def test_a_disk_that_hangs_is_found_though_the_vms_others_go_on(tmp_path, seconds, found):
    calm = reads(WEB, 500, 1)
    blocked = f"blocked_time tenant={WEB} role=io cause=disk op=write blocked_ns=1s sleeps=500\n"
    stall = f"stall tenant={WEB} host_tid=7 began_ns=100s role=io cause=disk part_ns=1s ends=0"
    script = HOST + calm + "seconds 100\n"
    for second in range(1, seconds + 1):
        script += f"{calm}{blocked}{stall} duration_ns={second}s\nseconds 1\n"
    recording = stage(tmp_path / "data", script)
    assert pick(recording, "code", "start_ns", "end_ns") == found * [("slow-disk", 100e9, 120e9)]


def test_what_was_not_measured_is_null_and_listed(virtprof, staged):
    used = f"usage tenant={WEB} role=vcpu cpu_ns=1ms wait_ns=0 quota_ns=0\n"
    recording = staged(f"{used}storage_gap tenant={WEB} reason=libvirt span_ns=1s\n")
    row = recording.row("storage", tenant="web-01")
    assert (row["requests"], row["latency_ns"], row["not_measured"]) == (None, None, "libvirt")
    summary = " ".join(virtprof("report", recording.path).stdout.split())
    assert "the disks of web-01 (no answer from libvirt)" in summary


@pytest.mark.parametrize("options, is_listed", [(["--to", "10"], True), ([], False)])
def test_a_vm_is_not_checked_until_its_turn_comes(virtprof, tmp_path, options, is_listed):
    used = f"usage tenant={WEB} role=vcpu cpu_ns=1ms wait_ns=0 quota_ns=0\n"
    gap = f"storage_gap tenant={WEB} reason=overdue span_ns=1s\n"
    recording = stage(tmp_path / "data", f"{HOST}{used}{gap}seconds 10\n{used}seconds 10\n")
    summary = " ".join(virtprof("report", recording.path, *options).stdout.split())
    assert ("the disks of web-01 (too many disks" in summary) == is_listed
    assert len(recording.rows("storage", *options, not_measured="overdue")) == is_listed
