"""BPF is left alone on a PREEMPT_RT kernel whose rings have a lock that sleeps."""

import struct

import pytest

from harness.program import VIRTPROF

BTF = "/sys/kernel/btf/vmlinux"
INT, STRUCT, TYPEDEF = 1, 4, 8


class Types:
    """Builds BTF. Each method returns the id of the type that it adds."""

    def __init__(self):
        self._types, self._strings = [], b"\0"

    def _name(self, name):
        self._strings += name.encode() + b"\0"
        return len(self._strings) - len(name) - 1

    def _add(self, name, kind, size_or_type, count=0, rest=b""):
        head = struct.pack("III", self._name(name), kind << 24 | count, size_or_type)
        self._types.append(head + rest)
        return len(self._types)

    def int(self):
        return self._add("int", INT, 4, rest=struct.pack("I", 32))

    def struct(self, name, **members):
        fields = [struct.pack("III", self._name(key), value, 0) for key, value in members.items()]
        return self._add(name, STRUCT, 4, len(fields), b"".join(fields))

    def typedef(self, name, target):
        return self._add(name, TYPEDEF, target)

    def encode(self):
        types, size = b"".join(self._types), len(self._strings)
        header = struct.pack("HBBIIIII", 0xEB9F, 1, 0, 24, 0, len(types), len(types), size)
        return header + types + self._strings


def as_preempt_rt(host, ring_lock):
    """A prefix for commands, under which the kernel's types are those of such a kernel's locks."""
    types = Types()
    raw = types.typedef("raw_spinlock_t", types.struct("raw_spinlock", raw_lock=types.int()))
    mutex = types.struct("rt_mutex_base", wait_lock=raw)
    sleeping = types.typedef("spinlock_t", types.struct("spinlock", lock=mutex))
    queue = types.struct("wait_queue_head", lock=sleeping)
    lock = {"spinlock_t": sleeping, "raw_spinlock_t": raw}[ring_lock]
    types.struct("bpf_ringbuf", waitq=queue, spinlock=lock)
    path = host.new_path("btf")
    path.write_bytes(types.encode())
    return ["unshare", "-m", "sh", "-c", f'mount --bind {path} {BTF} && exec "$@"', "-"]


def doctor(host, ring_lock):
    path = host.new_path("txt")
    with path.open("wb") as output:
        command = [*as_preempt_rt(host, ring_lock), VIRTPROF, "doctor"]
        host.process(command, stdout=output).process.wait()
    return path.read_text()


@pytest.mark.slow
def test_totals_are_taken_without_bpf(host):
    busy = host.container("busy", cpus=[host.cpu])
    prefix = as_preempt_rt(host, "spinlock_t")
    recording = host.record(seconds=1, watch=[busy], prefix=prefix)
    assert sum("PREEMPT_RT" in warning for warning in recording.warnings) == 1
    cpu_ns = recording.row("tenants", tenant="busy")["cpu_ns"]
    assert recording.share(cpu_ns) == pytest.approx(recording.truth.run(busy), abs=0.05)
    assert recording.rows("processes", tenant="busy")


def test_doctor_tells_the_sleeping_lock_from_the_mended_one(host):
    assert "CVE-2024-50138" in doctor(host, "spinlock_t")
    mended = doctor(host, "raw_spinlock_t")
    assert "bpf-rings" in mended and "CVE-2024-50138" not in mended
