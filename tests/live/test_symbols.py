"""Names in host processes and containers. The truth is the source that each program is built from."""

import os
import random
import re
import shutil
import signal
import struct
import subprocess
from collections import Counter
from contextlib import suppress
from pathlib import Path

import pytest

from harness import programs
from harness.go import STRIPPED, build_go
from harness.guest import descendants
from harness.program import CAPPED, wait_for
from harness.programs import SPIN, compile_to, libraries_of, spinner, tool
from harness.recording import Recording

pytestmark = pytest.mark.slow

UNKNOWN = "[unknown]"
SHT_SYMTAB = 2
FORGED_ID = "-Wl,--build-id=0x0123456789abcdef"

CXX = f"""
    namespace shop {{
    template <typename T> struct Cart {{
        __attribute__((always_inline)) void weigh() {{ {SPIN}; }}
        __attribute__((noinline)) void total(T) {{ weigh(); }}
    }};
    }}
    int main(int argc, char **) {{ shop::Cart<int>().total(argc); }}
"""
CXX_OUTER, CXX_INNER = "shop::Cart<int>::total", "shop::Cart<int>::weigh"

# What rustc makes of mycrate::ledger::settle, in its legacy mangling and in v0.
RUST_NAMES = {
    "rust-legacy": "_ZN7mycrate6ledger6settle17h0123456789abcdefE",
    "rust-v0": "_RNvNtCs1234_7mycrate6ledger6settle",
}

JAVASCRIPT = """
    function crunchNumbers(n) { let x = 1; for (let i = 0; i < n; i++) x = (x * 31 + i) | 0; return x; }
    for (let i = 0; i < 20; i++) crunchNumbers(1e6);
    require("fs").writeSync(1, `ready ${process.pid}\\n`);
    for (;;) globalThis.sink = crunchNumbers(1e8);
"""

# Spins in anonymous memory at a fixed address, as a JIT compiler's code would.
JIT = r"""
    #include <string.h>
    #include <sys/mman.h>
    int main(void) {
        void *code = mmap((void *)0x20000000, 4096, 7, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
        memcpy(code, "\xf3\x90\xeb\xfc", 4);
        ((void (*)(void))code)();
    }
"""

OUTLIVING_THREAD = f"""
    #include <pthread.h>
    static void *outlive(void *unused) {{ {SPIN}; }}
    int main(void) {{ pthread_t thread; pthread_create(&thread, 0, outlive, 0); pthread_exit(0); }}
"""


def with_ranges(count):
    """A program whose DWARF has COUNT functions of COUNT ranges each, all at the one that spins."""
    return (
        spinner("in_symtab")
        + rf"""
        asm(".pushsection .debug_abbrev\n"
            ".byte 1, 0x11, 1, 0x11, 0x01, 0x12, 0x0b, 0, 0\n" // a unit: low_pc, high_pc
            ".byte 2, 0x2e, 1, 0x55, 0x17, 0, 0\n"             // a function: ranges
            ".byte 3, 0x1d, 0, 0x03, 0x08, 0x55, 0x17, 0, 0\n" // an inlined call: name, ranges
            ".byte 0\n"
            ".section .debug_info\n"
            ".long 2f - 1f; 1: .short 4; .long 0; .byte 8\n"
            ".byte 1; .quad in_symtab; .byte 16\n"
            ".rept {count}; .byte 2; .long 0; .byte 3; .asciz \"in_dwarf\"; .long 0; .byte 0; .endr\n"
            ".byte 0; 2:\n"
            ".section .debug_ranges\n"
            ".rept {count}; .quad 0, 16; .endr; .quad 0, 0\n"
            ".popsection");
    """
    )


def claim_sections(program, count):
    """A count that the ELF header has no room for goes in the first section's size."""
    image = bytearray(program.read_bytes())
    [headers] = struct.unpack_from("<Q", image, 40)
    struct.pack_into("<H", image, 60, 0)
    struct.pack_into("<Q", image, headers + 32, count)
    program.write_bytes(image.ljust(headers + 64 * count, b"\0"))


def repeat_largest_symbol(program, count):
    """Makes the symbol table nothing but copies of it."""
    image = bytearray(program.read_bytes())
    [headers] = struct.unpack_from("<Q", image, 40)
    header = next(at for at in range(headers, len(image), 64) if image[at + 4] == SHT_SYMTAB)
    start, size = struct.unpack_from("<QQ", image, header + 24)
    symbols = struct.iter_unpack("<16sQ", image[start : start + size])
    symbol = struct.pack("<16sQ", *max(symbols, key=lambda each: each[1]))
    struct.pack_into("<QQ", image, header + 24, len(image), len(symbol) * count)
    program.write_bytes(image + symbol * count)


def user_functions(recording, tenant):
    rows = recording.rows("functions", tenant=tenant, space="host-user")
    counts = Counter()
    for row in rows:
        is_named = not re.fullmatch(r".*\+0x\w+|0x\w+", row["function"])
        counts[row["function"] if is_named else UNKNOWN] += row["self_samples"]
    return +counts


def leader(recording, tenant):
    """The function of a tenant that spins in just one."""
    counts = user_functions(recording, tenant)
    assert counts.total() >= 20, counts
    [(function, count)] = counts.most_common(1)
    assert count >= 0.8 * counts.total(), counts
    return function


def start(host, name, program, files=None, **options):
    files = {"/usr/bin/app": program, **(files or {})}
    return host.container(name, ["/usr/bin/app"], cpus=[host.cpu], files=files, **options)


def cpu_seconds(pid):
    fields = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")


def record_work(host, pids, seconds, *options, prefix=()):
    """Records until each process has had SECONDS of CPU, however busy the machine is."""

    def await_work():
        for pid, goal in [(pid, cpu_seconds(pid) + seconds) for pid in pids]:
            wait_for(lambda: cpu_seconds(pid) >= goal, f"process {pid} to run")

    return host.record(*options, seconds=None, during=await_work, prefix=prefix)


class Crowd:
    """Stands in for a host, and keeps each tenant stopped so that it does not slow the next's start."""

    def __init__(self, host):
        self._host = host
        self._pids = []
        self.cpu, self.new_path = host.cpu, host.new_path

    def pause(self, tenant):
        os.kill(tenant.pid, signal.SIGSTOP)
        self._pids.append(tenant.pid)
        return tenant

    def container(self, *arguments, **options):
        return self.pause(self._host.container(*arguments, **options))

    def process(self, *arguments, **options):
        return self.pause(self._host.process(*arguments, **options))

    def record(self, seconds_each, *options, **keywords):
        for pid in self._pids:
            os.kill(pid, signal.SIGCONT)
        recording = record_work(self._host, self._pids, seconds_each, *options, **keywords)
        for pid in self._pids:
            os.kill(pid, signal.SIGKILL)
        self._host.stop_all()
        return recording


def build(host, source, *options, **keywords):
    return compile_to(host.new_path("build") / "app", source, "-static", *options, **keywords)


def start_node(host):
    namespaces = ["unshare", "--pid", "--fork", "--kill-child", "--mount-proc"]
    script = 'mount -t tmpfs tmpfs /tmp && cd /tmp && exec node --perf-basic-prof -e "$0"'
    command = [*namespaces, "sh", "-c", script, JAVASCRIPT]
    node = host.process(command, [host.cpu], "lxc.payload.node", stdout=subprocess.PIPE)
    assert node.read_ready_ids() == [1]
    [node.pid] = descendants(node.pid)
    return node


def start_with_debug_files(host, debug_dir):
    cxx = build(host, CXX, "-g", compiler="g++")
    debug = programs.split_debug_file(cxx, "--compress-debug-sections")
    by_id = programs.path_by_build_id(cxx)
    start(host, "by-build-id", cxx, {by_id: debug})
    start(host, "by-debuglink", cxx, {"/usr/bin/.debug/app.debug": debug})
    start(host, "without-debug-file", cxx)
    for name, make in [("symlink", lambda path: path.symlink_to(debug)), ("fifo", os.mkfifo)]:
        root = start(host, name, cxx).root
        make(root / "usr/bin/app.debug")

    clang = build(host, CXX, "-g", "-Wl,--build-id=none", compiler="clang++")
    start(host, "by-crc", clang, {"/usr/bin/app.debug": programs.split_debug_file(clang)})
    start(host, "wrong-debug-file", clang, {"/usr/bin/app.debug": debug})

    shared = build(host, CXX, "-gdwarf-4", compiler="g++")
    twin, common = shutil.copy(shared, f"{shared}.twin"), f"{shared}.common"
    tool("dwz", "-m", common, "-M", "/usr/lib/debug/.dwz/shop.debug", shared, twin)
    start(host, "dwz", shared, {"/usr/lib/debug/.dwz/shop.debug": Path(common)})

    kept = build(host, spinner("kept_by_operator"))
    shutil.copy(programs.split_debug_file(kept), debug_dir)
    start(host, "by-debug-dir", kept)

    mini = build(host, spinner("from_mini_debug_info"))
    programs.embed_debug_data(mini, programs.split_debug_file(mini).read_bytes())
    start(host, "mini", mini)


def start_with_bad_files(host):
    huge = build(host, spinner("unseen"))
    os.truncate(huge, 9 << 30)
    host.process([huge], cpus=[host.cpu], cgroup="lxc.payload.huge-elf")

    bomb = build(host, spinner("unseen"), "-s")
    programs.embed_debug_data(bomb, bytes(80 << 20))
    start(host, "bomb", bomb)

    garbled, noise = build(host, CXX, "-g", compiler="g++"), host.new_path("noise")
    noise.write_bytes(random.Random(1).randbytes(4096))
    tool("objcopy", "--update-section", f".debug_info={noise}", garbled)
    start(host, "garbled-dwarf", garbled)

    sectioned = build(host, spinner("unseen"))
    claim_sections(sectioned, 65537)
    start(host, "many-sections", sectioned)

    # At 48 bytes a range, the larger takes 768 MiB to read.
    start(host, "few-ranges", build(host, with_ranges(4)))
    start(host, "many-ranges", build(host, with_ranges(4096)))

    jit = build(host, JIT)
    for name in ("jit", "huge-jit-map", "long-jit-map", "foreign-jit-map"):
        path = start(host, name, jit, uid=1000).root / "tmp/perf-1.map"
        path.write_text("20000000 10 replaced\n20000000 4 Compiled::method (a.js:1)\n")
        os.chown(path, 1001 if name == "foreign-jit-map" else 1000, 0)
        if name == "huge-jit-map":
            os.truncate(path, 300 << 20)
        if name == "long-jit-map":
            path.write_text("20000000 4 f\n" * 1_000_001)


@pytest.fixture(scope="module")
def many(module_host):
    """One recording of many tenants, each of which spins in one known function."""
    host = Crowd(module_host)
    debug_dir = host.new_path("debug")
    debug_dir.mkdir()
    host.pause(start_node(module_host))
    start_with_debug_files(host, debug_dir)
    start_with_bad_files(host)
    for name in ("first", "second"):
        start(host, name, build(host, spinner(f"{name}_app"), FORGED_ID))
    host.process([build(host, spinner("hosts_app"), FORGED_ID)], cpus=[host.cpu])
    for name, mangled in RUST_NAMES.items():
        start(host, name, build(host, spinner(mangled)))
    start(host, "outlived", build(host, OUTLIVING_THREAD, "-pthread"))

    exported = host.new_path("build") / "app"
    compile_to(exported, spinner("exported"), "-s", "-rdynamic")
    start(host, "dynsym", exported, libraries_of(exported))

    jailed = build(host, spinner("jailed"))
    programs.split_debug_file(jailed)
    host.process(["chroot", jailed.parent, "/app"], cpus=[host.cpu], cgroup="lxc.payload.chroot")

    # The new file comes before the first sample, so only the mapping leads to the old one.
    replaced = start(host, "replaced", build(host, spinner("old_code")))
    build(host, spinner("new_code")).replace(replaced.root / "usr/bin/app")

    return host.record(0.15, "-F", 997, "--debug-dir", debug_dir, prefix=CAPPED)


@pytest.mark.parametrize(
    "tenant, function",
    [
        ("first", "first_app"),
        ("second", "second_app"),
        ("dynsym", "exported"),
        ("mini", "from_mini_debug_info"),
        ("by-debug-dir", "kept_by_operator"),
        ("chroot", "jailed"),
        ("replaced", "old_code"),
        ("outlived", "outlive"),
        ("garbled-dwarf", CXX_OUTER),
        ("jit", "Compiled::method (a.js:1)"),
        *((name, "mycrate::ledger::settle") for name in RUST_NAMES),
    ],
)
def test_a_tenant_has_the_names_of_its_own_code(many, tenant, function):
    assert leader(many, tenant) == function


def test_a_copied_build_id_does_not_lend_names_to_the_host(many):
    assert many.total("functions", "self_samples", function="hosts_app") >= 20
    for name in ("first", "second"):
        assert {row["tenant"] for row in many.rows("functions", function=f"{name}_app")} == {name}


@pytest.mark.parametrize("tenant", ["by-build-id", "by-debuglink", "by-crc", "dwz"])
def test_a_debug_file_gives_the_demangled_function_and_its_inlined_callee(many, tenant):
    assert leader(many, tenant) == CXX_INNER
    inner = many.row("functions", tenant=tenant, function=CXX_INNER)
    outer = many.row("functions", tenant=tenant, function=CXX_OUTER)
    assert outer["inclusive_samples"] >= inner["self_samples"]


@pytest.mark.parametrize(
    "tenant",
    ["without-debug-file", "wrong-debug-file", "symlink", "fifo", "foreign-jit-map", "bomb"],
)
def test_a_file_that_is_not_the_tenants_own_or_not_sound_gives_no_name(many, tenant):
    assert leader(many, tenant) == UNKNOWN


@pytest.mark.parametrize(
    "tenant, warning",
    [
        ("huge-elf", "/app: larger than the limit of 8 GiB"),
        ("many-sections", "/app: more than the limit of 65536 sections"),
        ("huge-jit-map", "/tmp/perf-1.map: larger than the limit of 256 MiB"),
        ("long-jit-map", "/tmp/perf-1.map: more than the limit of 1000000 functions"),
    ],
)
def test_a_file_past_a_limit_is_refused_by_name(many, tenant, warning):
    assert leader(many, tenant) == UNKNOWN
    assert sum(warning in text for text in many.warnings) == 1, many.warnings


def test_dwarf_that_takes_more_than_512_mib_leaves_the_symbol_table(many):
    assert leader(many, "few-ranges") == "in_dwarf"
    assert leader(many, "many-ranges") == "in_symtab"


@pytest.mark.extended
def test_a_file_that_takes_more_than_10_seconds_costs_only_its_own_tenant_its_names(host):
    """Each of some thousand sampled addresses lies in each of four million symbols."""
    source = 'int main(void) { for (;;) __asm__ volatile(".fill 1000000, 1, 0x90"); }'
    slow = build(host, source)
    repeat_largest_symbol(slow, 4_000_000)
    start(host, "slow", slow)
    recorder = host.start_recording("-F", 3989)
    start(host, "latecomer", build(host, spinner("unharmed")))

    named = "SELECT 1 FROM frame WHERE function = 'unharmed'"
    refusal = "/usr/bin/app: reading it takes more than the limit of 10 s"
    wait_for(lambda: programs.query(recorder, named), "the latecomer's name", pause=0.1)
    assert refusal not in recorder.stderr
    wait_for(lambda: refusal in recorder.stderr, "the refusal")
    recording = recorder.stop()
    assert leader(recording, "slow") == UNKNOWN
    assert leader(recording, "latecomer") == "unharmed"
    assert 10e9 < recording.quality("own_cpu_ns") < 19e9


def test_node_as_pid_1_has_its_javascript_function(many):
    counts = user_functions(many, "node")
    named = sum(count for function, count in counts.items() if "crunchNumbers" in function)
    assert named >= max(20, 0.8 * counts.total()), counts


def test_a_stripped_go_program_has_its_shares_and_its_callers(host, virtprof):
    shop = start(host, "shop", build_go(host.new_path("app"), linking=STRIPPED))
    recording = record_work(host, [shop.pid], 1, "-F", 1999)
    stacks = programs.stacks(virtprof, recording, "--tenant", "shop")

    def count(function):
        calls = f";runtime.goexit;runtime.main;main.main;main.serve;{function};main.churn"
        return sum(samples for stack, samples in stacks.items() if calls in ";".join(stack))

    alpha, beta = count("main.alpha"), count("main.beta")
    assert alpha + beta > 0.8 * stacks.total(), stacks
    assert alpha / (alpha + beta) == pytest.approx(0.75, abs=0.05)


def test_programs_that_come_and_go_keep_their_names(host):
    """Each lives some 30 ms, and has gone before its first sample is looked at."""
    source = """
        #include <time.h>
        __attribute__((noinline)) void brief(void) { for (volatile int i = 0; i < 1000000; i++); }
        int main(void) { for (long end = clock() + 30000; clock() < end;) brief(); }
    """
    brief, doomed = build(host, source), build(host, spinner("doomed"))

    recorder = host.start_recording("-F", 997)
    container = start(host, "doomed", doomed)
    for _ in range(25):
        process = host.process([brief], cpus=[host.cpu], cgroup="lxc.payload.brief")
        process.process.wait()
        process.stop()
    wait_for(lambda: holds(recorder.pid, container.root / "usr/bin/app"), "its first sample")
    container.stop()
    shutil.rmtree(container.root)
    recording = recorder.stop()
    assert leader(recording, "doomed") == "doomed"
    counts = user_functions(recording, "brief")
    assert counts["brief"] >= 400, counts


def start_jailed(host, name, program):
    command = ["chroot", program.parent, f"/{program.name}"]
    return host.process(command, cpus=[host.cpu], cgroup=f"lxc.payload.{name}")


def test_tenants_that_run_one_inode_each_have_their_own_debug_file(host):
    program = build(host, spinner("only_in_debug_file"))
    programs.split_debug_file(program)
    copies = {name: host.new_path("root") / "app" for name in ("before", "after")}
    for copy in copies.values():
        copy.parent.mkdir()
        os.link(program, copy)
    order = {"before": copies["before"], "owner": program, "after": copies["after"]}
    pids = [start_jailed(host, name, path).pid for name, path in order.items()]
    recording = record_work(host, pids, 0.15, "-F", 997)
    assert [leader(recording, name) for name in order] == [UNKNOWN, "only_in_debug_file", UNKNOWN]


def test_a_program_that_is_rewritten_in_place_gets_its_new_names(host):
    """Its inode, size and build id stay the same, and so does the function's offset."""
    program = build(host, spinner("old_code"), FORGED_ID)
    rewritten = program.read_bytes().replace(b"old_code", b"new_code")
    recorder = host.start_recording("-F", 997)

    def run(name):
        tenant = start_jailed(host, name, program)
        wait_for(lambda: cpu_seconds(tenant.pid) > 0.15, "it to run")
        return tenant

    first = run("first")
    named = "SELECT 1 FROM frame WHERE function = 'old_code'"
    wait_for(lambda: programs.query(recorder, named), "the old name", pause=0.1)
    first.stop()
    program.write_bytes(rewritten)
    run("second")
    recording = recorder.stop()
    assert leader(recording, "second") == "new_code"
    assert "new_code" not in user_functions(recording, "first")


def holds(pid, path):
    for link in Path(f"/proc/{pid}/fd").iterdir():
        with suppress(FileNotFoundError):
            if link.samefile(path):
                return True
    return False


def test_a_library_loaded_where_another_was_has_its_own_names(host):
    folder = host.new_path("build")
    for name in ("before", "after"):
        source = f"""
            __attribute__((noinline)) void {name}(void) {{ for (volatile int i = 0; i < 1000000; i++); }}
            void run(void) {{ {name}(); }}
        """
        compile_to(folder / f"{name}.so", source, "-shared", "-fPIC")
    loader = """
        #include <dlfcn.h>
        #include <time.h>
        int main(int argc, char **argv) {
            for (int i = 1; i < argc; i++) {
                void *library = dlopen(argv[i], RTLD_NOW);
                for (long end = clock() + 400000; clock() < end;)
                    ((void (*)(void))dlsym(library, "run"))();
                dlclose(library);
            }
        }
    """
    command = [compile_to(folder / "loader", loader), folder / "before.so", folder / "after.so"]
    recording = host.record(
        "-F", 997, seconds=None, during=lambda: host.process(command).process.wait()
    )
    for name in ("before", "after"):
        assert recording.row("functions", function=name, module=f"{name}.so")["self_samples"] > 250


def test_the_child_that_reads_files_has_no_privileges_and_dies_with_us(host):
    host.process(["spin"], cpus=[host.cpu])
    recorder = host.start_recording()

    def confined_child():
        for pid in descendants(recorder.pid):
            with suppress(FileNotFoundError, ProcessLookupError):
                status = Path(f"/proc/{pid}/status").read_text()
                if "Name:\tvirtprof-elf" in status and "Seccomp:\t2" in status:
                    return pid, status

    pid, status = wait_for(confined_child, "the child")
    assert "Uid:\t65534\t65534\t65534\t65534" in status
    assert "CapPrm:\t0000000000000000" in status and "NoNewPrivs:\t1" in status

    # Stopped, it cannot notice that its socket has closed.
    os.kill(pid, signal.SIGSTOP)
    recorder.process.kill()

    def is_dead():
        try:
            return "State:\tZ" in Path(f"/proc/{pid}/status").read_text()
        except (FileNotFoundError, ProcessLookupError):
            return True

    wait_for(is_dead, "the child to die")


def test_more_tenants_than_spare_descriptors_are_all_named(host):
    host = Crowd(host)
    program = build(host, spinner("crowded"))
    names = [f"crowd-{i}" for i in range(40)]
    for name in names:
        start(host, name, program)
    limit = 200 + 8 * os.cpu_count()
    recording = host.record(0.08, "-F", 997, prefix=["prlimit", f"--nofile={limit}:{limit}"])
    assert {leader(recording, name) for name in names} == {"crowded"}


NO_FRAME_POINTERS = """
    #include <stdlib.h>
    static int compare(const void *a, const void *b) { return *(int *)a - *(int *)b; }
    __attribute__((noinline)) int shuffle_and_sort(void) {
        static int numbers[200];
        for (int i = 0; i < 200; i++) numbers[i] = rand();
        qsort(numbers, 200, sizeof(int), compare);
        return numbers[0];
    }
    int main(void) { for (;;) shuffle_and_sort(); }
"""


@pytest.mark.parametrize("call_graph", ["dwarf", "fp"])
def test_only_dwarf_unwinds_a_container_without_frame_pointers(host, virtprof, call_graph):
    program = host.new_path("build") / "app"
    compile_to(program, NO_FRAME_POINTERS, "-fomit-frame-pointer")
    bare = start(host, "bare", program, libraries_of(program))
    recording = record_work(host, [bare.pid], 1, "-F", 499, "--call-graph", call_graph)

    stacks = programs.stacks(virtprof, recording, "--tenant", "bare")
    under_main = sum(count for stack, count in stacks.items() if "main" in stack)
    assert stacks.total() >= 200
    if call_graph == "dwarf":
        assert under_main >= 0.95 * stacks.total(), stacks
    else:
        assert under_main < 0.5 * stacks.total(), stacks
        assert recording.quality("user_stacks_cut") >= 0.5 * stacks.total()


@pytest.mark.parametrize(
    "call_graph, outermost", [("fp", "__libc_start_call_main"), ("dwarf", "_start")]
)
def test_a_static_programs_stack_has_no_stray_frame(host, virtprof, call_graph, outermost):
    """Above main, its frame pointer leads into the table of constructors."""
    framed = start(host, "framed", build(host, spinner("spin"), "-O0", "-fno-omit-frame-pointer"))
    recording = record_work(host, [framed.pid], 0.2, "-F", 499, "--call-graph", call_graph)
    [(stack, _)] = programs.stacks(virtprof, recording, "--tenant", "framed").most_common(1)
    assert stack[:3] == ("framed", "app", outermost)
    assert stack[-3:] == ("__libc_start_call_main", "main", "spin")


MIXED = """
    #include <fcntl.h>
    #include <math.h>
    #include <stdio.h>
    #include <stdlib.h>
    #include <string.h>
    #include <time.h>
    #include <unistd.h>
    int main(void) {
        static char text[4096];
        for (int zero = open("/dev/zero", O_RDONLY);;) {
            struct timespec now;
            clock_gettime(CLOCK_MONOTONIC, &now);
            snprintf(text, sizeof text, "%f %ld", sin(now.tv_nsec), time(0));
            free(strdup(text));
            for (int i = 0; i < 200; i++) text[99] += labs(i) + !!time(0);
            read(zero, text, sizeof text);
        }
    }
"""


def test_we_name_all_that_perf_names(host, virtprof):
    program = compile_to(host.new_path("build") / "mixed", MIXED, "-w", "-fno-builtin", "-lm")
    workload = host.process([program], cpus=[host.cpu])
    data = host.new_path("perf")
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", 4001, "-p", workload.pid]
    recording = host.record(
        "-F", 3989, seconds=None, during=lambda: tool(*perf, "-o", data, "--", "sleep", 2)
    )

    script = tool("perf", "script", "-i", data, "-F", "ip,sym")
    # These are not names: perf stretches _init over the PLT, and spells an ifunc's stub by number.
    lines = re.findall(r"^ *(\w+) (?!_init$|\*ABS\*|@plt)(\S+)$", script, re.M)
    theirs = {int(ip, 16): name for ip, name in lines}
    frames = programs.query(
        recording,
        "SELECT address, function, name FROM frame JOIN module ON module.id = module "
        "WHERE space = 'host-kernel' OR name IN ('mixed', '[vdso]', 'libc.so.6', 'libm.so.6')",
    )
    both = [
        (theirs[address % 2**64], ours, module)
        for address, ours, module in frames
        if theirs.get(address % 2**64, UNKNOWN) != UNKNOWN
    ]
    assert len(both) >= 50
    assert {"mixed", "libc.so.6", "[vdso]", "[kernel]"} <= {module for _, _, module in both}
    assert [row for row in both if not row[1]] == []
    # A library's function often has several names, so only the program's are compared.
    assert [row for row in both if row[2] == "mixed" and row[0] != row[1]] == []
    assert {"labs@plt", "time@plt"} & {ours for _, ours, _ in frames}

    # Imported, perf's own samples can be compared one by one.
    imported = Recording(host.new_path("data"))
    virtprof("import", data, "-o", imported.path)
    unnamed = programs.query(imported, "SELECT address FROM frame WHERE function IS NULL")
    assert [
        theirs[address] for (address,) in unnamed if theirs.get(address, UNKNOWN) != UNKNOWN
    ] == []
    assert imported.total("functions", "self_samples", module="libc.so.6") > 0


def test_a_hung_file_system_costs_only_its_own_tenant_its_names(host):
    if not os.access("/dev/fuse", os.R_OK | os.W_OK):
        pytest.skip("this machine has no /dev/fuse")
    program, mount, ssh = (
        build(host, spinner("stranded")),
        host.new_path("mnt"),
        host.new_path("sh"),
    )
    mount.mkdir()
    ssh.write_text("#!/bin/sh\nexec /usr/lib/openssh/sftp-server\n")
    ssh.chmod(0o755)
    sshfs = ["sshfs", "-f", "-o", f"ssh_command={ssh}", f"local.invalid:{program.parent}", mount]
    server = host.process(["unshare", "--mount", *sshfs])
    wait_for(Path(f"/proc/{server.pid}/root{mount}/app").exists, "the mount")
    enter = ["nsenter", "--mount", "--target", server.pid, mount / "app"]
    stranded = host.process(enter, cpus=[host.cpu], cgroup="lxc.payload.stranded")
    wait_for(lambda: cpu_seconds(stranded.pid) > 0.2, "it to have faulted its code in")
    os.kill(server.pid, signal.SIGSTOP)

    try:
        recorder = host.start_recording("-F", 997, "-d", 3)
        start(host, "latecomer", build(host, spinner("unharmed")))
        recording = recorder.wait()
    finally:
        server.stop()
    assert leader(recording, "stranded") == UNKNOWN
    assert leader(recording, "latecomer") == "unharmed"
    assert any("files of 1 tenant could not be read" in text for text in recording.warnings)
