"""Code that takes the place of other code. The truth is which of them each process had called."""

import subprocess
import time

import pytest

from harness.program import WORKLOADS
from harness.programs import compile_to
from harness.samples import sampled_code

pytestmark = pytest.mark.slow

# Runs the same code at one address for 2.3 s under each name, which the process takes too.
JIT = r"""
    #include <stdio.h>
    #include <string.h>
    #include <sys/mman.h>
    #include <sys/prctl.h>
    #include <time.h>
    #include <unistd.h>
    static double now(void) {
        struct timespec time; clock_gettime(CLOCK_MONOTONIC, &time);
        return time.tv_sec + time.tv_nsec / 1e9;
    }
    int main(int argc, char **argv) {
        void (*code)(int) = mmap(0, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        memcpy(code, "\xff\xcf\x75\xfc\xc3", 5);
        FILE *map = fopen("/tmp/perf-1.map", "w");
        for (int i = 1; i < argc; i++) {
            fprintf(map, "%lx 10 %s\n", (long)code, argv[i]); fflush(map);
            prctl(PR_SET_NAME, argv[i]);
            for (double end = now() + 2.3; now() < end;) code(100000);
        }
        pause();
    }
"""


def test_a_bpf_program_never_gets_the_name_of_another_at_its_address(host):
    names = ["older", "second", "third"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    loader = host.process(["filter", 600, *names], cpus=[host.cpu], **pipes).process
    addresses = [loader.stdout.readline()]
    recording = host.record(
        "-F",
        997,
        seconds=None,
        during=lambda: addresses.extend(loader.communicate(b"\n")[0].split()),
    )
    places = {int(address, 16) // 4096 for address in addresses}
    assert len(places) < len(names)
    for name in names:
        code = sampled_code(recording, name)
        found = {function.split("_")[-1] for module, function in code if module == "[bpf]"}
        # The first was loaded before the recording, and may be gone before names are read.
        assert found & set(names) in ([{name}, set()] if name == "older" else [{name}])


def test_a_classic_filter_does_not_get_the_name_of_the_program_before_it(host):
    recording = host.record("-F", 997, "--", WORKLOADS / "filter", 300, "classic")
    code = sampled_code(recording, "classic")
    assert code["[kernel]", None] > sum(n for (module, _), n in code.items() if module == "[bpf]")


def test_jit_code_never_gets_the_name_of_other_code_at_its_address(host):
    files = {"/jit": compile_to(host.folder / "jit", JIT, "-static")}

    def run():
        host.container("jit", ["/jit", "old", "new"], cpus=[host.cpu], files=files)
        time.sleep(4.6)

    recording = host.record(seconds=None, during=run)
    for name, other in ("old", "new"), ("new", "old"):
        code = sampled_code(recording, name)
        assert code["[jit]", other] == 0
        assert code["[jit]", name] > code.total() / 3
