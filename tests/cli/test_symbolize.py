"""Naming guests' addresses from their files: here, copies of roots and staged recordings."""

import gzip
import lzma
import os
import sqlite3
import subprocess
import time
from contextlib import closing

import pytest

from harness.guest import BOOT_ID, TEXT, boot_id, frames, kallsyms, make_root, stage_samples
from harness.guest_files import SPIN, stage_sampled_files, symbols_of
from harness.program import CAPPED, DATA, WORKLOADS
from harness.recording import Recording
from harness.stage import stage
from harness.traces import public

FIRST, SECOND, PAST_THE_END = TEXT + 0x1010, TEXT + 0x2010, TEXT + 0x3010
MODULE = 0xFFFFFFFFC0A00000


def maps(path, inode=7, start=0x400000, rights="r-xp"):
    """As a static program is mapped, with the start of its file at START."""
    return f"{start:08x}-{start + 0x100000:08x} {rights} 00000000 fe:01 {inode}      {path}\n"


def functions(path, tenant="web"):
    return {address: frame[1] for address, frame in frames(path, tenant).items()}


@pytest.fixture
def data(tmp_path):
    return tmp_path / "guests.data"


@pytest.fixture
def name_web(virtprof, data, tmp_path):
    """Stages ADDRESSES of the guest `web`, and names them from a root with FILES."""

    def name(addresses, files, links={}, status=0):
        root = make_root(tmp_path / "web", files)
        for link, target in links.items():
            (root / link).symlink_to(target)
        stage_samples(data, {"web": addresses})
        return virtprof("symbolize", data, "--guest-root", f"web={root}", status=status)

    return name


def test_kernel_and_module_functions_are_named(name_web, data):
    lines = kallsyms("first", "second").splitlines(keepends=True)
    table = "".join(reversed(lines)) + f"{MODULE:x} t poll\t[virtio_net]\n"
    modules = f"virtio_net 8192 0 - Live 0x{MODULE:x}\n"
    addresses = [FIRST, SECOND, PAST_THE_END, MODULE + 16, MODULE + 8192]
    name_web(addresses, {"proc/kallsyms": table, "proc/modules": modules})
    assert functions(data) == dict(zip(addresses, ["first", "second", None, "poll", None]))
    assert Recording(data).row("functions", function="poll")["module"] == "[virtio_net]"
    assert not Recording(data).row("functions", function="first")["inferred"]


def test_a_32_bit_kernels_table_is_read(virtprof, data):
    script = f"""
        tenant id=2 name=web key=web kind=vm
        module id=3 tenant=2
        frame id=4 space=guest-kernel module=3 address={0xC012F870}
        stack id=5 frame=4
        sample tenant=2 space=guest-kernel stack=5 count=1
        seconds 1
    """
    stage(data, script)
    virtprof("symbolize", data, "--guestkallsyms", public("blazesym-kallsyms.xz"))
    assert functions(data) == {0xC012F870: "abort_creds"}


@pytest.mark.parametrize("folders", [("4001", "4002"), ("web", "db"), ("4001", "db")])
def test_each_guest_has_its_own_table(virtprof, data, tmp_path, folders):
    for folder, function in zip(folders, ["in_web", "in_db"]):
        make_root(tmp_path / "mnt" / folder, {"proc/kallsyms": kallsyms(function)})
    stage_samples(data, {"web": [FIRST], "db": [FIRST], "idle": []})
    assert "warning" not in virtprof("symbolize", data, "--guestmount", tmp_path / "mnt").stderr
    assert (functions(data), functions(data, "db")) == ({FIRST: "in_web"}, {FIRST: "in_db"})


def test_a_bare_root_names_only_the_guest_that_it_fits(virtprof, data, tmp_path):
    root = make_root(tmp_path / "mnt", {"proc/kallsyms": kallsyms("first")})
    own, moved = range(FIRST, FIRST + 10), range(FIRST + 2**24, FIRST + 2**24 + 10)
    stage_samples(data, {"web": own, "db": [*moved, FIRST]})
    result = virtprof("symbolize", data, "--guestmount", root, status=1)
    assert "db: its kernel does not lie where" in result.stderr
    assert set(frames(data, "web").values()) == {("[kernel]", "first", 1)}
    assert set(functions(data, "db").values()) == {None}


def test_copies_of_kallsyms_and_modules_serve(virtprof, data, tmp_path):
    (tmp_path / "kallsyms").write_text(kallsyms("first"))
    (tmp_path / "modules").write_text(f"ext4 8192 0 - Live 0x{MODULE:x}\n")
    stage_samples(data, {"web": [FIRST, MODULE]})
    virtprof("symbolize", data, "--guestkallsyms=kallsyms", "--guestmodules=modules", cwd=tmp_path)
    assert frames(data, "web") == {FIRST: ("[kernel]", "first", 0), MODULE: ("[ext4]", None, 0)}


@pytest.fixture(scope="module")
def vmlinux(tmp_path_factory):
    """Linked for 0xffffffff81000000, with the functions of kallsyms("first", "second")."""
    path = tmp_path_factory.mktemp("kernel") / "vmlinux"
    function = ".globl {0}\n.type {0}, @function\n{0}: .skip 4096\n.size {0}, 4096\n"
    source = ".globl _text, _etext\n_text: .skip 4096\n"
    source += function.format("first") + function.format("second") + "_etext:\n"
    options = ["-nostdlib", "-static", "-Wl,-Ttext=0xffffffff81000000,-e,_text"]
    subprocess.run(
        ["gcc", *options, "-xassembler", "-", "-o", path], input=source.encode(), check=True
    )
    return path


def test_a_vmlinux_is_moved_to_where_kaslr_put_it(virtprof, data, tmp_path, vmlinux):
    (tmp_path / "kallsyms").write_text(f"{TEXT:x} T _text\n{TEXT + 0x3000:x} T _etext\n")
    stage_samples(data, {"web": [FIRST, SECOND]})
    virtprof("symbolize", data, "--guestvmlinux", vmlinux, "--guestkallsyms", tmp_path / "kallsyms")
    assert functions(data) == {FIRST: "first", SECOND: "second"}


def test_a_vmlinux_alone_serves_only_without_kaslr(virtprof, data, vmlinux):
    stage_samples(data, {"web": range(FIRST, FIRST + 10), "db": [0xFFFFFFFF81002010]})
    result = virtprof("symbolize", data, "--guestvmlinux", vmlinux, status=1)
    assert "web: " in result.stderr and "KASLR" in result.stderr
    assert set(functions(data).values()) == {None}
    assert list(functions(data, "db").values()) == ["second"]


def test_an_elf_file_in_place_of_kallsyms_is_used(name_web, data, vmlinux):
    name_web([0xFFFFFFFF81001010], {"proc/kallsyms": vmlinux})
    assert list(functions(data).values()) == ["first"]


@pytest.mark.parametrize(
    "table, cause",
    [
        ("", "direct_io"),
        ("0000000000000000 T _text\n0000000000000000 T first\n", "zero"),
        (f"{FIRST:x} T first\n", "_text"),
    ],
)
def test_a_useless_table_gets_its_own_message(name_web, data, table, cause):
    result = name_web([FIRST], {"proc/kallsyms": table}, status=1)
    assert "web: " in result.stderr and cause in result.stderr
    assert Recording(data).total("functions", "self_samples") == 1


@pytest.mark.parametrize("kind", ["huge", pytest.param("packed", marks=pytest.mark.slow)])
def test_a_table_past_the_limit_costs_only_its_own_guest(virtprof, data, tmp_path, kind):
    make_root(tmp_path / "mnt/db", {"proc/kallsyms": kallsyms("first")})
    table = make_root(tmp_path / "mnt/web", {"proc/kallsyms": ""}) / "proc/kallsyms"
    if kind == "huge":
        os.truncate(table, 2**40)
    else:
        table.write_bytes(gzip.compress(kallsyms("x" * 200).encode() * 50_000) * 500)
    stage_samples(data, {"web": [FIRST], "db": [FIRST]})
    result = virtprof("symbolize", data, "--guestmount", tmp_path / "mnt", status=1, prefix=CAPPED)
    assert "web: proc/kallsyms" in result.stderr
    assert (functions(data), functions(data, "db")) == ({FIRST: None}, {FIRST: "first"})


def test_a_symlink_stays_inside_the_root(name_web, data, tmp_path):
    outside = tmp_path / "table"
    outside.write_text(kallsyms("outside"))
    name_web([FIRST], {str(outside): kallsyms("inside")}, links={"proc/kallsyms": outside})
    assert functions(data) == {FIRST: "inside"}


def test_a_fifo_is_not_opened(virtprof, data, tmp_path):
    root = make_root(tmp_path / "web", {})
    os.mkfifo(root / "proc/kallsyms")
    stage_samples(data, {"web": [FIRST]})
    result = virtprof("symbolize", data, "--guest-root", f"web={root}", status=1)
    assert "web: proc/kallsyms: not a regular file" in result.stderr


def test_a_user_address_with_one_meaning_is_inferred(name_web, data):
    address = symbols_of(SPIN)["hot_beta"] + 1
    files = {"proc/1/maps": maps("/bin/spin"), "proc/9/maps": maps("/bin/spin"), "bin/spin": SPIN}
    files["proc/10/maps"] = maps("/bin/data", inode=8, rights="rw-p")
    name_web([address, 0x7F0000000000], files)
    assert frames(data, "web") == {
        address: ("spin", "hot_beta", 1),
        0x7F0000000000: (None, None, 0),
    }


@pytest.mark.parametrize(
    "second",
    [maps("/bin/other", inode=8), maps("/bin/spin", start=0x3FF000), maps("", inode=0), "cut sho"],
)
def test_a_user_address_with_two_meanings_is_not(name_web, data, second):
    address = symbols_of(SPIN)["hot_beta"] + 1
    files = {"proc/1/maps": maps("/bin/spin"), "proc/9/maps": second}
    name_web([address], {**files, "bin/spin": SPIN, "bin/other": SPIN})
    assert functions(data) == {address: None}


def test_a_container_in_the_guest_is_not_named_from_the_guests_own_file(name_web, data):
    address = symbols_of(SPIN)["hot_beta"] + 1
    files = {"proc/1/maps": "", "proc/9/maps": maps("/bin/spin"), "bin/spin": SPIN}
    files["proc/1/mountinfo"] = "22 1 254:1 / / rw - ext4 /dev/vda1 rw\n"
    files["proc/9/mountinfo"] = "90 80 0:44 / / rw - overlay overlay rw\n"
    assert "follow_symlinks" in name_web([address], files).stderr
    assert functions(data) == {address: None}


def test_a_jit_map_in_the_guest_is_read(name_web, data):
    files = {"proc/9/maps": maps("", inode=0), "proc/9/status": "Name:\tnode\nNSpid:\t9\t1\n"}
    files["proc/9/root/tmp/perf-1.map"] = "400100 80 JS:*render app.js:3\n"
    name_web([0x400110], files)
    assert functions(data) == {0x400110: "JS:*render app.js:3"}


MTIME_S = 1_700_000_000


@pytest.fixture
def spin_root(tmp_path):
    """As SFTP does, a recording has only the whole seconds of a time."""
    root = make_root(tmp_path / "web", {"bin/spin": SPIN})
    os.utime(root / "bin/spin", (0, MTIME_S + 0.75))
    return root


def test_only_the_file_that_was_sampled_gives_names(virtprof, data, spin_root):
    size = SPIN.stat().st_size
    stage_sampled_files(data, (size, MTIME_S), (size, MTIME_S + 1), (size + 1, MTIME_S))
    stderr = virtprof("symbolize", data, "--guest-root", f"web={spin_root}").stderr
    assert stderr.count("web: /bin/spin gives no names: its size or time") == 1
    assert frames(data, "web") == {
        10: ("spin", "hot_beta", 0),
        11: ("spin", None, 0),
        12: ("spin", None, 0),
    }

    os.utime(spin_root / "bin/spin", (0, MTIME_S + 1))
    virtprof("symbolize", data, "--guest-root", f"web={spin_root}")
    assert functions(data) == {10: "hot_beta", 11: "hot_beta", 12: None}


def test_a_file_with_no_recorded_size_and_time_gives_no_names(virtprof, data, spin_root):
    stage_sampled_files(data, None)
    stderr = virtprof("symbolize", data, "--guest-root", f"web={spin_root}").stderr
    assert "web: /bin/spin gives no names: the size and time" in stderr
    assert functions(data) == {10: None}


def test_a_changed_file_is_told_of_beside_a_missing_kallsyms(virtprof, data, spin_root):
    stage_sampled_files(data, (1, MTIME_S))
    with closing(sqlite3.connect(data)) as database, database:
        database.execute(
            "INSERT INTO frame (space, module, address) VALUES ('guest-kernel', 10, -9)"
        )
    stderr = virtprof("symbolize", data, "--guest-root", f"web={spin_root}", status=1).stderr
    assert "web: proc/kallsyms" in stderr and "web: /bin/spin gives no names" in stderr


def test_a_file_that_changed_after_it_was_named_is_no_matter(virtprof, data, spin_root):
    stage_sampled_files(data, (1, MTIME_S), function="earlier")
    assert "warning" not in virtprof("symbolize", data, "--guest-root", f"web={spin_root}").stderr
    assert functions(data) == {10: "earlier"}


def test_a_recording_of_format_1_can_be_given_names(virtprof, data):
    data.write_bytes(lzma.decompress((DATA / "format-1.data.xz").read_bytes()))
    assert "named 0 more addresses on the host and 0 in" in virtprof("symbolize", data).stderr


def test_a_guest_with_another_boot_id_is_refused(virtprof, data, tmp_path):
    for name, boot in ("web", 2), ("db", 1):
        files = {"proc/kallsyms": kallsyms("first"), BOOT_ID: boot_id(boot)}
        make_root(tmp_path / "mnt" / name, files)
    stage_samples(data, {"web": [FIRST], "db": [FIRST]}, boot=boot_id(1))
    result = virtprof("symbolize", data, "--guestmount", tmp_path / "mnt", status=1)
    assert "web: it has rebooted since" in result.stderr
    assert (functions(data), functions(data, "db")) == ({FIRST: None}, {FIRST: "first"})


def test_with_no_boot_id_the_uptime_tells_of_a_reboot(virtprof, data):
    before_this_boot = time.time_ns() - time.clock_gettime_ns(time.CLOCK_BOOTTIME) - 60 * 10**9
    stage_samples(data, {"web": [FIRST]}, started_ns=before_this_boot)
    contents = data.read_bytes()
    result = virtprof("symbolize", data, "--guest-root", "web=/", status=1)
    assert "web: it has rebooted since" in result.stderr
    assert data.read_bytes() == contents


def test_a_containers_program_is_named_later_by_its_build_id(virtprof, data, tmp_path):
    notes = subprocess.check_output(["readelf", "-n", SPIN], text=True)
    offset = symbols_of(SPIN)["hot_beta"] - 0x400000
    lines = ["tenant id=2 name=job key=job kind=container"]
    for row, build_id in (10, notes.split("Build ID: ")[1].split()[0]), (11, "abcdef"):
        lines += [
            f"module id={row} tenant=2 name=spin path=/in/container/spin build_id={build_id}",
            f"frame id={row} space=host-user module={row} file_offset={offset}",
            f"stack id={row} frame={row}",
            f"sample tenant=2 space=host-user stack={row} count={row}",
        ]
    stage(data, "\n".join([*lines, "seconds 1"]))
    virtprof("symbolize", data, "--debug-dir", WORKLOADS)
    named = {row["function"]: row["self_samples"] for row in Recording(data).rows("functions")}
    assert named == {"hot_beta": 10, f"spin+{offset:#x}": 11}


def test_names_that_are_there_stay(virtprof, name_web, data, tmp_path):
    name_web([FIRST], {"proc/kallsyms": kallsyms("first")})
    (tmp_path / "other").write_text(kallsyms("other"))
    virtprof("symbolize", data, "--guestkallsyms", tmp_path / "other")
    assert functions(data) == {FIRST: "first"}


@pytest.mark.parametrize(
    "options, status, message",
    [
        ([], 0, "--guest-ssh"),
        (["--guest-memory"], 2, "while samples are taken"),
        (["--guest-ssh", "root@web"], 2, "GLOB=USER"),
        (["--guest-root", "/mnt"], 2, "NAME=PATH"),
        (["--guest-root", "web=/a", "--guest-root", "web=/b"], 2, "'web' is given twice"),
        (["--guest-ssh", "none-*=a", "--guest-ssh", "none-*=b"], 2, "'none-*' is given twice"),
        (["--guest-root", "wbe=/"], 1, "no VM goes by 'wbe'"),
        (["--guest-root", "web=/no/such"], 1, "web: /no/such: No such file"),
        (["--guestkallsyms", "/no/such"], 1, "/no/such: No such file"),
    ],
)
def test_a_wrong_option_is_explained(virtprof, data, options, status, message):
    stage_samples(data, {"web": [FIRST]})
    assert message in virtprof("symbolize", data, *options, status=status).stderr
