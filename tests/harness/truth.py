"""The kernel's own counters for some tenants, over exactly the window of a recording."""

import bisect
import threading
import time
from pathlib import Path

POLL_SECONDS = 0.04


def cpu_times_ns(cpu):
    lines = Path("/proc/stat").read_text().splitlines()
    [fields] = [line.split() for line in lines if line.startswith(f"cpu{cpu} ")]
    return [int(field) * 10_000_000 for field in fields[1:]]


def machine_steal_ns(cpu):
    """What the hypervisor under this machine took from one of its CPUs."""
    return cpu_times_ns(cpu)[7]


def unticked_ns(cpu):
    """It grows when a virtual CPU stands still and so misses ticks, which no thread is charged."""
    return time.monotonic_ns() - sum(cpu_times_ns(cpu)[:7])


def guest_time_ns(stat):
    """Field 43 of a thread's stat, which the kernel samples at each tick."""
    return int(stat.rpartition(")")[2].split()[40]) * 10_000_000


def assert_is_guest_time(ours, kernels, missed=0):
    """Of a guest that only spins. The kernel gives it each whole tick, with the host's handling of
    the interrupts in it, which takes up to a tenth in an emulator. MISSED ticks may be its too."""
    assert 0.8 * kernels <= ours <= 1.05 * kernels + max(missed, 0), (ours, kernels, missed)


def thread_files(tenant):
    names = "schedstat", "stat"
    return [f"/proc/{tid}/task/{tid}/{name}" for tid in tenant.tids for name in names]


def parse_threads(texts):
    """TEXTS are those of thread_files()."""
    stats = [text.split() for text in texts[::2]]
    return {
        "run": sum(int(stat[0]) for stat in stats),
        "wait": sum(int(stat[1]) for stat in stats),
        "guest": sum(map(guest_time_ns, texts[1::2])),
    }


def read_counters(tenant):
    counters = parse_threads([Path(file).read_text() for file in thread_files(tenant)])
    if tenant.cgroup:
        counters.update(usage=tenant.cgroup.usage_ns(), throttled=tenant.cgroup.throttled_ns())
    return counters


class Truth:
    """Polls while it is entered. Each figure is a fraction of the window.

    The kernel books a wait, or a throttled spell, only when it ends: each edge of the window can
    be off by one of those.
    """

    def __init__(self, tenants):
        self.window = None
        self._readings = {tenant: [] for tenant in tenants}
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._poll)

    def __enter__(self):
        self._read()
        self._thread.start()
        return self

    def __exit__(self, *_):
        self._done.set()
        self._thread.join()
        self._read()

    def _poll(self):
        while self._readings and not self._done.wait(POLL_SECONDS):
            self._read()

    def _read(self):
        for tenant, readings in self._readings.items():
            before = time.monotonic_ns()
            try:
                counters = read_counters(tenant)
            except OSError:
                continue  # It has ended, so its last reading stands.
            after = time.monotonic_ns()
            # A reading that was interrupted has no certain time.
            if after - before < POLL_SECONDS * 1e9 or not readings or self._done.is_set():
                readings.append(((before + after) // 2, counters))

    def _at(self, tenant, name, when):
        readings = self._readings[tenant]
        index = bisect.bisect(readings, when, key=lambda reading: reading[0])
        if index in (0, len(readings)):
            return readings[max(index - 1, 0)][1][name]
        (start, low), (end, high) = readings[index - 1 : index + 1]
        return low[name] + (high[name] - low[name]) * (when - start) / (end - start)

    def _share(self, tenant, name):
        start, end = self.window
        return (self._at(tenant, name, end) - self._at(tenant, name, start)) / (end - start)

    def run(self, tenant):
        return self._share(tenant, "run")

    def wait(self, tenant):
        return self._share(tenant, "wait")

    def guest(self, tenant):
        """No truth for a guest with a tick of its own, which can fall in step with the host's."""
        return self._share(tenant, "guest")

    def usage(self, tenant):
        return self._share(tenant, "usage")

    def throttled(self, tenant):
        return self._share(tenant, "throttled")
