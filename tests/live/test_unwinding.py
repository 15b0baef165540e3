"""User stacks. The truth is the source that each program is built from, or libdw."""

import shutil
from collections import Counter

import pytest

from harness import programs
from harness.program import run, wait_for
from harness.programs import compile_to, libraries_of, tool
from harness.unwinding import CUT, compare_with_libdw

pytestmark = pytest.mark.slow

# Each scene is a process that lives 50 ms, under burn(), by the path that its name says.
SCENES = r"""
    #include <pthread.h>
    #include <signal.h>
    #include <stdlib.h>
    #include <string.h>
    #include <time.h>
    #include <ucontext.h>
    #include <sys/random.h>
    #define FRAME __attribute__((noipa))
    volatile int sink;

    FRAME void spin(void) { for (int i = 0; i < 1000000; i++) sink++; }
    FRAME void burn(void (*work)(void)) { for (long end = clock() + 50000; clock() < end;) work(); }

    FRAME int compare(const void *a, const void *b) { burn(spin); return 0; }
    FRAME void callback(void) { int two[2]; qsort(two, 2, sizeof *two, compare); }
    FRAME void tell_time(void) { for (int i = 0; i < 100000; i++) time(0); }
    FRAME void vdso(void) { burn(tell_time); }
    FRAME void handler(int number) { burn(spin); }
    FRAME void signalled(void) { signal(SIGUSR1, handler); raise(SIGUSR1); }
    FRAME void *in_thread(void *unused) { burn(spin); return 0; }
    FRAME void thread(void) { pthread_t id; pthread_create(&id, 0, in_thread, 0); pthread_join(id, 0); }
    FRAME void in_coroutine(void) { burn(spin); }
    FRAME void coroutine(void) {
        static ucontext_t inner, outer;
        getcontext(&inner);
        inner.uc_stack = (stack_t){ .ss_sp = malloc(65536), .ss_size = 65536 };
        inner.uc_link = &outer;
        makecontext(&inner, in_coroutine, 0);
        swapcontext(&outer, &inner);
    }
    FRAME void ignore(char *bytes) {}
    FRAME void roomy(void) { char untouched[40000]; ignore(untouched); burn(spin); }
    FRAME void realigned(void) { _Alignas(64) char line[64], more[sink + 1]; ignore(line); ignore(more); burn(spin); }
    FRAME void recurse(int depth) { depth ? recurse(depth - 1) : burn(spin); }
    FRAME void bottomless(void) { recurse(600); }

    // The kernel is entered with the same registers by two paths, one after the other.
    FRAME void draw(void) { static char bytes[65536]; getrandom(bytes, sizeof bytes, 0); }
    FRAME void first(void) { for (int i = 0; i < 6; i++) burn(draw); }
    FRAME void second(void) { for (int i = 0; i < 6; i++) burn(draw); }
    FRAME void twice(void) { first(); second(); }

    // This has no unwind table, and its frame pointer leads to a pointer to a function.
    void misleading(void);
    __asm__(".text; .type misleading, @function; misleading: push %rbp; lea compare+1(%rip), %rax;"
            "push %rax; push $0; mov %rsp, %rbp; lea spin(%rip), %rdi; call burn;"
            "add $16, %rsp; pop %rbp; ret; .size misleading, . - misleading");

    int main(int argc, char **argv) {
        #define SCENE(name) if (!strcmp(strrchr(argv[0], '/') + 1, #name)) name();
        SCENE(callback) SCENE(vdso) SCENE(signalled) SCENE(thread) SCENE(coroutine) SCENE(roomy)
        SCENE(realigned) SCENE(bottomless) SCENE(misleading) SCENE(twice)
    }
"""

# The functions of the program's own, from the outermost on.
PATHS = {
    "callback": ("_start", "main", "callback", "compare", "burn", "spin"),
    "vdso": ("_start", "main", "vdso", "burn", "tell_time"),
    "signalled": ("_start", "main", "signalled", "handler", "burn", "spin"),
    "thread": ("in_thread", "burn", "spin"),
    "coroutine": ("in_coroutine", "burn", "spin"),
    "roomy": ("_start", "main", "roomy", "burn", "spin"),
    "realigned": ("_start", "main", "realigned", "burn", "spin"),
    "bottomless": (CUT, *["recurse"] * 510, "burn", "spin"),
    "misleading": (CUT, "misleading", "burn", "spin"),
}
OWN = {function for path in PATHS.values() for function in path}
BARE = ("-O2", "-fomit-frame-pointer", "-fno-optimize-sibling-calls", "-w", "-pthread")

# With no C library, which the compiler may not have for 32 bits.
FREESTANDING = """
    volatile int sink;
    __attribute__((noipa)) void spin(void) { for (int i = 0; i < 100000000; i++) sink++; }
    __attribute__((noipa)) void middle(void) { spin(); }
    __attribute__((noipa)) void outer(void) { middle(); }
    __asm__(".globl _start; .type _start, @function; _start: xor %ebp, %ebp; call outer;"
            "mov $1, %eax; xor %ebx, %ebx; int $0x80; .size _start, . - _start");
"""
FRAMED = ("-O0", "-fno-asynchronous-unwind-tables")
BUILDS = {"bare-32": ("-m32", *BARE), "framed-32": ("-m32", *FRAMED)}


@pytest.fixture(scope="module")
def host(module_host):
    return module_host


@pytest.fixture(scope="module")
def built(host):
    folder = host.new_path("build")
    program = compile_to(folder / "scenes", SCENES, *BARE)
    for name in [*PATHS, "twice"]:
        shutil.copy(program, folder / name)
    compile_to(folder / "untabled" / "callback", SCENES, *FRAMED, "-w")
    compile_to(folder / "gold" / "callback", SCENES, *BARE, "-fuse-ld=gold")
    for name, options in BUILDS.items():
        compile_to(folder / name, FREESTANDING, *options, "-nostdlib", "-static", "-fno-pie")
    return folder


def record(host, commands, *options, hz=499):
    script = "; ".join(map(str, commands))
    recorder = host.start_recording("-F", hz, *options, "--", "sh", "-c", script)
    return programs.stacks(run, recorder.wait())


def paths_of(stacks, process, innermost):
    paths = Counter()
    for (_, name, *frames), count in stacks.items():
        if name == process and innermost in frames:
            paths[tuple(frame for frame in frames if frame in OWN | {"outer", "middle"})] += count
    return paths


def assert_path(stacks, process, path):
    """A recorder that is starved may cut a stack, but must say so."""
    paths = paths_of(stacks, process, path[-1])
    assert path in paths, paths
    for other in set(paths) - {path}:
        assert other[0] == CUT and other[1:] == path[1 - len(other) :], paths


@pytest.fixture(scope="module")
def stacks(host, built):
    return record(host, [built / name for name in PATHS])


@pytest.mark.parametrize("scene", PATHS)
def test_by_default_a_stack_is_whole_or_marked_and_never_false(stacks, scene):
    assert_path(stacks, scene, PATHS[scene])


def test_a_stack_that_repeats_is_not_taken_for_its_twin(host, built):
    callers = Counter()
    for (_, name, *frames), count in record(host, [built / "twice"]).items():
        if name == "twice" and "draw" in frames:
            callers.update(dict.fromkeys({"first", "second"} & set(frames), count))
    assert callers["first"] / callers.total() == pytest.approx(0.5, abs=0.15), callers


def test_code_without_tables_is_walked_by_its_frame_pointers(host, built):
    assert_path(record(host, [built / "untabled/callback"]), "callback", PATHS["callback"])


def test_tables_are_found_where_gold_puts_them_before_their_index(host, built):
    assert_path(record(host, [built / "gold/callback"]), "callback", PATHS["callback"])


@pytest.mark.parametrize("options", [("--call-graph", "dwarf"), ("--without", "bpf")], ids=" ".join)
def test_the_other_samplers_unwind_too(host, built, options):
    stacks = record(host, [built / "callback"], *options, hz=199)
    assert_path(stacks, "callback", PATHS["callback"])


def test_32_bit_programs_are_unwound(host, built):
    try:
        tool(built / "bare-32")
    except OSError:
        pytest.skip("this kernel runs no 32-bit programs")
    stacks = record(host, [built / name for name in BUILDS])
    for name in BUILDS:
        assert_path(stacks, name, ("_start", "outer", "middle", "spin"))


def test_a_container_is_unwound_by_its_own_files(host):
    endless = SCENES.replace("+ 50000", "+ 1e12")
    program = compile_to(host.new_path("build") / "callback", endless, *BARE)
    files = {"app/callback": program, **libraries_of(program)}
    container = host.container("box", ["/app/callback"], files=files)
    recorder = host.start_recording("-F", 251)
    named = "SELECT 1 FROM frame WHERE function = 'compare'"
    wait_for(lambda: programs.query(recorder, named), "its stack", pause=0.1)
    stacks = programs.stacks(run, recorder.stop(), "--tenant", "box")
    container.stop()
    assert_path(stacks, "callback", PATHS["callback"])


def test_an_import_of_perfs_copies_has_the_frames_that_libdw_finds(host, built):
    script = "; ".join(str(built / name) for name in ("callback", "vdso", "signalled", "realigned"))
    stacks, differing = compare_with_libdw(host, ["sh", "-c", script], 997)
    assert stacks.total() >= 100
    assert differing.total() <= 0.01 * stacks.total(), differing


@pytest.mark.parametrize("option", ["-p", "--tenant"])
def test_sampling_can_be_narrowed_but_totals_are_not(host, option):
    chosen, other = (host.container(name, cpus=[host.cpu]) for name in ("chosen", "other"))
    target = chosen.pid if option == "-p" else "cho*"
    recorder = host.start_recording("-a", "-g", "-F", 251, option, target)
    named = "SELECT 1 FROM frame WHERE function = 'main'"
    wait_for(lambda: programs.query(recorder, named), "a sample", pause=0.1)
    recording = recorder.stop()
    chosen.stop()
    other.stop()
    assert {row["tenant"] for row in recording.rows("processes")} == {"chosen"}
    row = recording.row("tenants", tenant="other")
    assert row["cpu_ns"] > 0 and row["samples"] is None
    assert any(f"only {option} {target} is sampled" in text for text in recording.warnings)
