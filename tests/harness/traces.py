"""Finds, makes up and imports other tools' traces."""

import gzip
import os
import struct
import subprocess
from pathlib import Path

from harness import program
from harness.recording import Recording
from harness.skips import skip_even_in_ci

CAPTURES = program.DATA / "captures"
CASES = program.DATA / "imports"
VCPU = "CPU 0/KVM"
PUBLIC = Path(
    os.environ.get("VIRTPROF_PUBLIC_DATA", program.CHECKOUT.parent / "shared/data/public")
)


def capture(name):
    return gzip.decompress((CAPTURES / f"{name}.gz").read_bytes())


def public(name):
    """Another project's test file, which is not ours to distribute."""
    if not (PUBLIC / name).exists():
        skip_even_in_ci(f"{name} is not in {PUBLIC}; set VIRTPROF_PUBLIC_DATA")
    return PUBLIC / name


def imported(folder, trace, *options):
    """TRACE is a path, or the contents of a file."""
    name = len(list(folder.iterdir()))
    if not isinstance(trace, Path):
        (folder / f"{name}.trace").write_bytes(trace.encode() if isinstance(trace, str) else trace)
        trace = folder / f"{name}.trace"
    result = program.run("import", trace, "-o", folder / f"{name}.data", *options)
    return Recording(folder / f"{name}.data", result.stderr)


def perf(*arguments):
    command = ["perf", *map(str, arguments)]
    result = subprocess.run(command, capture_output=True, timeout=program.PATIENCE)
    assert result.returncode == 0, result.stderr
    return result.stdout


def stacks(recording):
    """The count of each stack, by its names from the process inward."""
    folded = program.run("export", recording.path, "--format", "folded", "-o", "-").stdout
    lines = [line.rsplit(" ", 1) for line in folded.splitlines()]
    return {stack.split(";", 1)[1]: int(count) for stack, count in lines}


def line(ms, tid, event, cpu=0, comm=VCPU):
    return f"{comm:>16}-{tid:<7} [{cpu:03}] d..2. {100 + ms / 1000:.6f}: {event}\n"


def switch(ms, previous, state, next, cpu=0):
    names = {0: f"swapper/{cpu}", 7: VCPU, 8: VCPU}
    event = (
        f"sched_switch: prev_comm={names.get(previous, 'sh')} prev_pid={previous} prev_prio=120 "
        f"prev_state={state} ==> next_comm={names.get(next, 'sh')} next_pid={next} next_prio=120"
    )
    return line(ms, previous, event, cpu, names.get(previous, "sh"))


def wakeup(ms, tid, target=0, waker=0):
    event = f"sched_wakeup: comm={VCPU} pid={tid} prio=120 target_cpu={target:03}"
    return line(ms, waker, event, comm="sh")


def padded(text):
    return text.encode() + bytes(8 - len(text.encode()) % 8)


class PerfPipe:
    """Writes perf.data's pipe form, after tools/perf/Documentation/perf.data-file-format.txt."""

    IP, TID, TIME, CPU, RAW, IDENTIFIER, CGROUP = (1 << bit for bit in (0, 1, 2, 7, 10, 16, 21))
    COMMON = [("unsigned short common_type", 0, 2), ("int common_pid", 4, 4)]

    def __init__(self, **tracepoints):
        """Each tracepoint is a list of (declaration, offset, size). Event 1 is cpu-clock."""
        self.data = b"PERFILE2" + struct.pack("<Q", 16)
        self.ids = {name: id for id, name in enumerate(tracepoints, 2)}
        self.fields = {name: self.COMMON + fields for name, fields in tracepoints.items()}
        self._attr(1, type=1, config=0)
        for id in self.ids.values():
            self._attr(id, type=2, config=id)
        if tracepoints:
            self._formats()

    def record(self, type, body, misc=0):
        self.data += struct.pack("<IHH", type, misc, 8 + len(body)) + body

    def _attr(self, id, type, config):
        fields = (
            self.IP | self.TID | self.TIME | self.CPU | self.RAW | self.IDENTIFIER | self.CGROUP
        )
        attr = struct.pack("<IIQQQQQ", type, 128, config, 1, fields, 0, 1 << 18)
        self.record(64, attr.ljust(128, b"\0") + struct.pack("<Q", id))

    def _formats(self):
        data = b"\x17\x08\x44tracing0.6\0\0\x08" + struct.pack("<I", 4096)
        data += b"header_page\0" + bytes(8) + b"header_event\0" + bytes(8)
        data += struct.pack("<II", 0, 1) + b"kvm\0" + struct.pack("<I", len(self.ids))
        for name, id in self.ids.items():
            lines = [
                f"\tfield:{d};\toffset:{o};\tsize:{s};\tsigned:0;\n"
                for d, o, s in self.fields[name]
            ]
            text = f"name: {name}\nID: {id}\nformat:\n{''.join(lines[:2])}\n{''.join(lines[2:])}"
            text += '\nprint fmt: "something"\n'
            data += struct.pack("<Q", len(text)) + text.encode()
        data += bytes(-len(data) % 8)
        self.record(66, struct.pack("<II", len(data), 0))
        self.data += data

    def _sample(self, id, time_ns, pid, tid, raw=bytes(4), ip=0x1000, misc=2, cgroup=0, cpu=0):
        head = struct.pack("<QQIIQQI", id, ip, pid, tid, time_ns, cpu, len(raw))
        self.record(9, head + raw + struct.pack("<Q", cgroup), misc)

    def sample(self, time_ns, pid, tid=None, **details):
        self._sample(1, time_ns, pid, tid or pid, **details)

    def tracepoint(self, name, time_ns, pid, tid, cpu=0, **values):
        raw = bytearray(68)
        for declaration, offset, size in self.fields[name]:
            field = declaration.split()[-1].split("[")[0]
            value = {"common_pid": tid, **values}.get(field, 0)
            value = value.encode() if isinstance(value, str) else value.to_bytes(size, "little")
            raw[offset : offset + size] = value.ljust(size, b"\0")
        self._sample(self.ids[name], time_ns, pid, tid, bytes(raw), cpu=cpu)

    def sideband(self, type, body, time_ns=0):
        self.record(type, body + struct.pack("<QQQQ", 0, time_ns, 0, 1))

    def comm(self, pid, tid, name):
        self.sideband(3, struct.pack("<II", pid, tid) + padded(name))

    def map(self, pid, start, size, path, offset=0, misc=2):
        body = struct.pack("<iIQQQ", pid, max(pid, 0), start, size, offset) + padded(path)
        self.record(1, body + struct.pack("<QQQQ", 0, 0, 0, 1), misc)

    def build_id(self, path, id):
        """As before perf 5.10, with no size."""
        self.record(67, struct.pack("<i", -1) + id[:20].ljust(24, b"\0") + padded(path), misc=2)

    def end_round(self):
        self.record(68, b"")

    def cgroup(self, id, path):
        self.sideband(19, struct.pack("<Q", id) + padded(path))

    def fork(self, time_ns, pid, parent=1):
        self.sideband(7, struct.pack("<IIIIQ", pid, parent, pid, parent, time_ns), time_ns)

    def exit(self, time_ns, pid):
        self.sideband(4, struct.pack("<IIIIQ", pid, 1, pid, 1, time_ns), time_ns)

    def pid_namespace(self, pid, inode):
        links = [struct.pack("<QQ", 4, inode if index == 3 else 1) for index in range(7)]
        self.sideband(16, struct.pack("<IIQ", pid, pid, 7) + b"".join(links))

    def lose(self, time_ns, count):
        self.sideband(2, struct.pack("<QQ", 1, count), time_ns)
