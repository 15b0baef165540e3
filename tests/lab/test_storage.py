"""A real guest's disks, against what fio measures inside it."""

import json
import re

import pytest

from harness import nfs
from harness.recording import Recording

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

FOLDER = "/scratch/storage-test"
DISK = """<disk type='{kind}'><driver name='qemu' type='raw' cache='none' io='{io}'/>
<source {attribute}='{path}'/><target dev='{target}' bus='virtio'/><serial>{target}</serial></disk>"""
FIO = "fio --output-format=json --thread --direct=1 --bs=4k --size=1M --runtime=5 --time_based"


def attach(lab, guest, target, path, io="threads"):
    """Gives the guest's name for the disk."""
    kind, attribute = ("block", "dev") if path.startswith("/dev/") else ("file", "file")
    xml = DISK.format(kind=kind, attribute=attribute, path=path, target=target, io=io)
    lab.undo.append(lambda: lab.run(f"virsh detach-disk {guest.name} {target}", status=None))
    lab.run(f"virsh attach-device {guest.name} /dev/stdin", input=xml.encode())
    found = f"grep -lx {target} /sys/block/vd*/serial"
    return guest.run(f"until {found}; do nap 0.3; done").stdout.split("/")[3]


def make_image(lab, name):
    """A read of blocks that were never written reaches no device."""
    path = f"{FOLDER}/{name}"
    lab.run(f"dd if=/dev/zero of={path} bs=1M count=1 conv=fsync")
    return path


def make_loop(lab, name, *options):
    loop = lab.run(["losetup", "--find", "--show", *options, make_image(lab, name)]).stdout.strip()
    lab.undo.append(lambda: lab.run(f"losetup --detach {loop}"))
    return loop


@pytest.fixture(scope="module")
def folder(lab):
    lab.undo.append(lambda: lab.run(f"rm -rf {FOLDER}"))
    lab.run(f"rm -rf {FOLDER}; mkdir {FOLDER}")


def felt_by_fio(output):
    """For each job and op that it made: the requests, and their mean time."""
    jobs = json.loads(output[output.index("{") :])["jobs"]
    return {
        (job["jobname"], op): (job[name]["lat_ns"]["N"], job[name]["lat_ns"]["mean"])
        for job in jobs
        for op, name in (("read", "read"), ("write", "write"), ("flush", "sync"))
        if job[name]["lat_ns"]["N"]
    }


@pytest.fixture(scope="module")
def fio(lab, folder):
    """One run on five disks, recorded at the same time with libvirt and without."""
    with lab.scene():
        loop = make_loop(lab, "plain", "--direct-io=on")
        lab.undo.append(lambda: lab.run("dmsetup remove --deferred secret", status=None))
        table = f"0 2048 crypt aes-xts-plain64 {bytes(range(32)).hex()} 0 {loop} 0"
        lab.run(["dmsetup", "create", "secret", "--table", table])
        make_image(lab, "remote")
        disks = {
            "vdc": (make_image(lab, "threads"), "threads", "randread"),
            "vdd": (make_image(lab, "uring"), "io_uring", "randwrite --fdatasync=1"),
            "vde": (make_image(lab, "native"), "native", "randwrite --fdatasync=1"),
            "vdf": (f"{nfs.serve(lab, FOLDER)}/remote", "threads", "randwrite"),
            "vdg": ("/dev/mapper/secret", "native", "randread"),
        }
        jobs = [
            f"--name={target} --filename=/dev/{attach(lab, lab.web, target, path, io)} --rw={rw}"
            for target, (path, io, rw) in disks.items()
        ]
        lab.limit_disk(30)

        bare_path = lab.new_path("data")
        hide = "mount --bind /dev/null $(realpath /usr/lib/*/libvirt.so.0)"
        record = f"exec virtprof record -F 0 -o {bare_path}"
        bare = lab.start(["unshare", "--mount", "sh", "-c", f"{hide} && {record}"])
        bare.await_output("Recording to")
        outputs = []
        recording = lab.record(
            "-F",
            0,
            seconds=None,
            during=lambda: outputs.append(lab.web.run(" ".join([FIO, *jobs]))),
        )
        bare.signal("TERM")
        bare.wait()
    recording.bare = Recording(lab.fetch(bare_path))
    recording.files = {target: disk[0].rpartition("/")[2] for target, disk in disks.items()}
    recording.felt = felt_by_fio(outputs[0].stdout)
    assert len(recording.felt) == 7
    return recording


def assert_felt(row, requests, mean_ns):
    print(row["disk"], row["op"], requests, row["requests"], mean_ns, row["latency_ns"] / requests)
    assert row["requests"] == pytest.approx(requests, rel=0.02)
    # Under emulation the guest's own part of a request takes up to 20 ms.
    if row["op"] != "flush" or mean_ns > 100e6:
        assert mean_ns > 20e6
        assert row["latency_ns"] / row["requests"] == pytest.approx(mean_ns, rel=0.2)


def test_libvirt_gives_what_the_guest_feels_on_any_back_end(fio):
    for (target, op), felt in fio.felt.items():
        row = fio.row("storage", tenant="web-01", disk=target, op=op)
        assert_felt(row, *felt)
        assert row["latency_p99_ns"] is None


def test_without_libvirt_the_vmms_own_requests_give_the_same(fio):
    for (target, op), felt in fio.felt.items():
        row = fio.bare.row("storage", tenant="web-01", disk=fio.files[target], op=op)
        assert_felt(row, *felt)
        assert row["latency_p99_ns"] > 0
    assert fio.bare.rows("storage", tenant="web-01", requests=None) == []


@pytest.mark.extended
def test_a_bare_qemus_requests_are_what_its_guest_feels(lab, folder):
    keys = lab.new_path("fifo")
    engines = {"threads": "vdb", "io_uring": "vdc"}
    drives = ["file=/dev/vdb,readonly=on"]
    drives += [f"file={make_image(lab, engine)},cache=none,aio={engine}" for engine in engines]
    qemu = lab.start(
        f"""mkfifo {keys}; exec qemu-system-x86_64 -name bare -enable-kvm -cpu host,-smap -m 512 \
        -nodefaults -display none -serial stdio -kernel /boot/vmlinuz -initrd /boot/initrd \
        -append "$(cat /etc/lab/boot-options) loglevel=1 tsc=nowatchdog lab_init=/bin/sh" \
        {" ".join(f"-drive {drive},if=virtio,format=raw" for drive in drives)} <>{keys}"""
    )
    qemu.await_output("job control")
    lab.limit_disk(12)

    def work():
        jobs = [
            f"--name={name} --filename=/dev/{disk} --rw=randrw" for name, disk in engines.items()
        ]
        mounts = "mount -t proc none /proc; mount -t sysfs none /sys"
        lab.write(keys, f"{mounts}; {FIO} {' '.join(jobs)}; echo do''ne\n")
        qemu.await_output("done")

    recording = lab.record("-F", 0, seconds=None, during=work)
    felt = felt_by_fio(qemu.output().rpartition("done")[0])
    assert len(felt) == 4
    for (engine, op), figures in felt.items():
        assert_felt(recording.row("storage", tenant="bare", disk=engine, op=op), *figures)


def start_dd(guest, arguments):
    guest.start(f"echo started; while dd status=none {arguments}; do :; done").await_output(
        "started"
    )


def test_a_device_that_takes_a_third_of_a_second_is_the_first_finding(lab):
    lab.web.run("dd if=/dev/zero of=/dev/vdb bs=1M count=1 oflag=direct conv=fsync")
    lab.run("sync -f /scratch")
    lab.limit_disk(3)
    start_dd(lab.web, "if=/dev/vdb of=/dev/null bs=4k count=256 iflag=direct")
    finding = lab.record("-F", 0, seconds=3).rows("findings")[0]
    assert (finding["code"], finding["tenant"]) == ("slow-disk", "web-01")
    assert "the host's vdc is slow" in finding["finding"]


def test_a_limit_of_libvirts_is_named_and_the_command_lifts_it(lab):
    tune = "blkdeviotune web-01 vdb --live --total-iops-sec {0} --total-iops-sec-max {0}"
    lab.undo.append(lambda: lab.virsh(tune.format(0)))
    lab.virsh(tune.format(4))
    start_dd(lab.web, "if=/dev/zero of=/dev/vdb bs=4k count=9999 oflag=direct")
    recording = lab.record("-F", 0, seconds=3)

    row = recording.row("storage", tenant="web-01", disk="vdb", op="write")
    assert row["limit"] == "total_iops_sec=4"
    assert row["latency_ns"] / row["requests"] == pytest.approx(250e6, rel=0.25)
    finding = recording.rows("findings")[0]
    assert (finding["code"], finding["tenant"]) == ("disk-limit", "web-01")
    lab.run(finding["command"])
    after = lab.record("-F", 0, seconds=2)
    assert after.row("storage", tenant="web-01", disk="vdb", op="write")["limit"] is None
    assert after.rows("findings", code="disk-limit") == []


def test_the_wait_for_io_max_is_timed_and_the_command_lifts_it(lab, folder):
    loop = make_loop(lab, "limited")
    unit = ["systemd-run", "--quiet", "--collect", "--unit", "limited"]
    lab.undo.append(lambda: lab.run("systemctl stop limited"))
    reader = lab.run("command -v requests").stdout.strip()
    lab.run([*unit, "-p", f"IOReadIOPSMax={loop} 10", reader, loop])
    recording = lab.record("-F", 0, seconds=3)

    # It reads one block at a time, and so does little but wait.
    row = recording.row("disks", tenant="limited.service", device=loop.removeprefix("/dev/"))
    assert recording.share(row["limit_ns"]) == pytest.approx(0.9, abs=0.15)
    finding = recording.row("findings", code="disk-limit", tenant="limited.service")
    assert "riops=10" in finding["evidence"]
    lab.run(finding["command"])
    assert lab.read("/sys/fs/cgroup/system.slice/limited.service/io.max") == ""


def flush_ms(recording):
    row = recording.row("storage", tenant="web-01", disk="vdh", op="flush")
    return row["latency_ns"] / row["requests"] / 1e6


@pytest.mark.extended
def test_a_neighbour_whose_writes_slow_a_guests_flushes_is_named_and_capped(lab, folder):
    """The loop device caches writes, so that the neighbour's own are quick. They leave gaps, so a
    flush has 256 requests to make."""
    image = make_image(lab, "shared")
    lab.run(f"dd if=/dev/zero of={image} bs=1M count=3 conv=fsync")
    loop = lab.run(f"losetup --find --show {image}").stdout.strip()
    lab.undo.append(lambda: lab.run(f"losetup --detach {loop}"))
    syncer, writer = (f"/dev/{attach(lab, guest, 'vdh', loop)}" for guest in (lab.web, lab.db))
    lab.limit_disk(100)
    fio = "echo started; exec fio --name=job --thread --direct=1 --bs=4k --time_based --runtime=999"
    lab.web.start(f"{fio} --filename={syncer} --rw=write --size=1M --fdatasync=1")
    lab.db.start(f"{fio} --filename={writer} --rw=write:4k --offset=1M --size=2M")
    name = re.escape(writer[5:])
    lab.db.run(f"until (($(awk '/ {name} / {{print $8}}' /proc/diskstats) > 500)); do nap 1; done")
    recording = lab.record("-F", 0, seconds=8)

    finding = recording.rows("findings")[0]
    assert (finding["code"], finding["tenant"]) == ("disk-neighbour", "web-01")
    assert finding["culprit"] == "db-02" and flush_ms(recording) > 500
    lab.run(finding["command"])
    lab.run(f"sync {image}; sync {image}")
    after = lab.record("-F", 0, seconds=4)
    assert after.rows("findings", code="disk-neighbour") == [] and flush_ms(after) < 100
