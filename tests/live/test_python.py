"""Python's functions among the native frames. The truth is the source of workloads/scripted.py."""

import sys
import sysconfig
from collections import Counter
from pathlib import Path

import pytest

from harness import program, programs
from harness.program import CHECKOUT, PATIENCE, wait_for
from harness.programs import SPIN, compile_to, libraries_of
from harness.recording import Recording

pytestmark = pytest.mark.slow

PYTHON = Path(sys.executable).resolve()
STDLIB = Path(sysconfig.get_path("stdlib"))
EVAL = "_PyEval_EvalFrameDefault"

# With this loaded first, the thread's state is not where virtprof looks first.
KEY_TAKER = """
    #include <pthread.h>
    __attribute__((constructor)) static void take(void) {
        for (pthread_key_t key = 0; key < 16;) pthread_key_create(&key, 0);
    }
"""
START = """
import posix, sys
posix.chdir("/tmp")
posix.execve(sys.executable, [sys.executable, "-IS", "/app/shop.py"], {"LD_PRELOAD": "/taker.so"})
"""


def impostor(version):
    """Claims to be Python. Each word of its state leads back to it, but for 3.11's thread id."""
    return f"""
        #include <pthread.h>
        const unsigned long Py_Version = {version};
        const char bulk[1 << 20] = {{ 1 }};
        unsigned long _PyRuntime[64];
        void PyEval_EvalCode(void) {{}}
        __attribute__((noinline)) void {EVAL}(void) {{ {SPIN}; }}
        int main(void) {{
            for (int i = 0; i < 64; i++)
                _PyRuntime[i] = i == 19 ? pthread_self() : (unsigned long)_PyRuntime;
            {EVAL}();
        }}
    """


def start_impostor(host, name, version):
    app = compile_to(host.new_path("build") / name, impostor(version), "-rdynamic", "-no-pie")
    files = {f"/{name}": app, **libraries_of(app)}
    return host.container(name, [f"/{name}"], cpus=[host.cpu], files=files, limit=0.05)


def start_shop(host):
    modules = ["os.py", "encodings/__init__.py", "encodings/aliases.py", "encodings/utf_8.py"]
    files = {
        str(PYTHON): PYTHON,
        "/app/shop.py": CHECKOUT / "tests/workloads/scripted.py",
        "/taker.so": compile_to(host.new_path("build") / "taker.so", KEY_TAKER, "-shared", "-fPIC"),
        str(STDLIB / "lib-dynload/empty"): "",
        **{str(STDLIB / name): STDLIB / name for name in modules},
        **libraries_of(PYTHON),
    }
    return host.container("shop", [str(PYTHON), "-IS", "-c", START], cpus=[host.cpu], files=files)


def has_found_all(recorder):
    so_far = Recording(recorder.path)
    return (
        "Python 3.99" in recorder.stderr
        and programs.query(so_far, "SELECT 1 FROM frame WHERE function = 'warm_up'")
        and so_far.quality("interpreted_stacks_lost")
    )


@pytest.fixture(scope="module")
def recording(module_host):
    host = module_host
    start_impostor(host, "forged", 0x030B02F0)
    start_impostor(host, "future", 0x036300F0)
    start_impostor(host, "future-too", 0x036300F0)
    shop = start_shop(host)
    recorder = host.start_recording("-F", 997)
    wait_for(lambda: has_found_all(recorder), "the interpreters to be found", pause=0.3)
    (shop.root / "tmp/go").touch()
    assert shop.process.wait(PATIENCE) == 0
    recording = recorder.stop()
    host.stop_all()
    return recording


def stacks_of(recording, tenant, process):
    stacks = programs.stacks(program.run, recording, "--tenant", tenant)
    return Counter({stack[2:]: count for stack, count in stacks.items() if stack[1] == process})


def python_stacks(recording, process):
    """Counts the samples by their functions from shop.py alone."""
    rows = recording.rows("functions", "--tenant", "shop", module="shop.py")
    names = {row["function"] for row in rows}
    counts = Counter()
    for stack, count in stacks_of(recording, "shop", process).items():
        counts[tuple(name for name in stack if name in names)] += count
    return counts


def commonest(recording, process, leaf):
    """The whole stack that most often ends in that function."""
    stacks = stacks_of(recording, "shop", process)
    return next(stack for stack, _ in stacks.most_common() if leaf in stack[-1])


def test_a_python_program_in_a_container_shows_its_split_with_its_callers(recording):
    counts = python_stacks(recording, "split")
    heavy, light = (counts["<module>", "split", name] for name in ("heavy", "light"))
    assert heavy + light >= 0.9 * counts.total(), counts
    assert heavy / (heavy + light) == pytest.approx(0.75, abs=0.05), counts


def test_python_frames_take_the_places_of_the_native_frames_that_run_them(recording):
    stack = commonest(recording, "nested", "work")
    in_python = ["nested.<locals>.in_thread", "Basket.__init__", "Basket.größe", "重さ", "work"]
    places = [stack.index(name) for name in in_python]
    assert places == sorted(places), stack
    assert EVAL not in stack and "[truncated]" not in stack, stack
    # A constructor, sorted() and sum() are C, and the last call is from Python to Python.
    has_natives_between = [b - a > 1 for a, b in zip(places, places[1:])]
    assert has_natives_between == [True, True, True, False], stack

    stack = commonest(recording, "split", "heavy")
    assert stack[-4:] == ("PyEval_EvalCode", "<module>", "split", "heavy"), stack
    assert "Py_BytesMain" in stack


def test_a_new_process_of_a_known_interpreter_has_its_functions_from_the_start(recording):
    counts = python_stacks(recording, "brief")
    assert counts["<module>", "brief", "work"] >= 5, counts


def test_a_stack_that_is_too_deep_keeps_its_innermost_frames_and_is_marked(recording):
    stack = commonest(recording, "deep", "work")
    assert stack == ("[truncated]", *["deep"] * 255, "work"), stack


def test_an_odd_name_stays_text_and_is_cut_short(recording):
    rows = recording.rows("functions", "--tenant", "shop", module="odd.py")
    assert [row["function"] for row in rows] == ["a;b\ufffd\x1b[2J\ufffd".ljust(255, "x")]


def test_an_unknown_version_gets_native_frames_and_one_note(recording):
    [note] = [text for text in recording.warnings if "Python" in text]
    assert "is Python 3.99" in note and "/future" in note
    for name in ("future", "future-too"):
        [(stack, _)] = stacks_of(recording, name, name).most_common(1)
        assert stack[-2:] == ("main", EVAL)


def test_frames_that_are_forged_into_a_ring_leave_the_native_stack(recording):
    [(stack, _)] = stacks_of(recording, "forged", "forged").most_common(1)
    assert stack[-2:] == ("main", EVAL)
    assert recording.quality("interpreted_stacks_lost") > 0
