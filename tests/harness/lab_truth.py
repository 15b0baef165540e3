"""The counters of the lab's kernel, over exactly the window of a recording."""

from harness.truth import POLL_SECONDS, Truth, parse_threads, thread_files


def files_of(tenant):
    files = thread_files(tenant)
    if tenant.cgroup:
        files += [f"{tenant.cgroup}/cpu.stat", f"{tenant.cgroup}/cpuacct.usage"]
    return files


def parse_counters(tenant, texts):
    """None once the tenant has gone."""
    threads = [texts[file] for file in thread_files(tenant)]
    if not all(threads):
        return None
    counters = parse_threads(threads)
    if tenant.cgroup:
        words = texts[f"{tenant.cgroup}/cpu.stat"].split()
        stat = dict(zip(words[::2], map(int, words[1::2])))
        if v1_usage := texts[f"{tenant.cgroup}/cpuacct.usage"].strip():
            counters.update(usage=int(v1_usage), throttled=stat.get("throttled_time", 0))
        elif "usage_usec" in stat:
            counters.update(usage=stat["usage_usec"] * 1000)
            counters.update(throttled=stat.get("throttled_usec", 0) * 1000)
        else:
            return None
    return counters


class LabTruth(Truth):
    def __init__(self, lab, tenants):
        super().__init__(tenants)
        self._lab = lab
        self._files = [file for tenant in tenants for file in files_of(tenant)]

    def __enter__(self):
        if self._files:
            # It must not have to wait for the CPU that it shares with virtprof.
            command = ["chrt", "--fifo", 1, "watch", *self._files]
            self._watcher = self._lab.start(command, cpus=self._lab.other_cpus)
            self._watcher.await_output("\t")
        return self

    def __exit__(self, failure, *_):
        if self._files and not failure:
            self._watcher.stop()
            for line in self._watcher.output().split("\n")[:-1]:
                self._take(*line.split("\t"))

    def _take(self, before, after, *texts):
        before, after = int(before), int(after)
        for tenant, readings in self._readings.items():
            counters = parse_counters(tenant, dict(zip(self._files, texts)))
            # A reading that was interrupted has no certain time.
            if counters and (after - before < POLL_SECONDS * 1e9 or not readings):
                readings.append(((before + after) // 2, counters))
