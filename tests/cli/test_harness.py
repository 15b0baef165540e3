"""The suite itself fails when it should: on a kernel's fault in the lab, and on a skip in CI."""

import os
import shutil
import subprocess
import sys

import pytest

from harness.console import assert_sound
from harness.program import CHECKOUT

BANNER = "[    0.000000] Linux version 6.1.0-60-amd64 (debian-kernel@lists.debian.org)"
HARMLESS = [
    "[   25.051942] kvm [395]: vcpu0, guest rIP: 0xffffffffb187f734 Unhandled WRMSR(0xc0010007)",
    "[    0.166624] Kernel command line: rcupdate.rcu_cpu_stall_timeout=60 panic=-1 oops=panic",
    "[    0.412000] Speculative Return Stack Overflow: WARNING: See the mitigation options.",
    "[    1.000000] DEBUG: nothing",
]
FAULTS = [
    "Oops: 0000 [#1] PREEMPT SMP NOPTI",
    "BUG: kernel NULL pointer dereference, address: 0000000000000000",
    "kernel BUG at mm/slub.c:435!",
    "------------[ cut here ]------------",
    "WARNING: CPU: 1 PID: 7 at kernel/bpf/helpers.c:35 bpf_map_lookup_elem+0x54/0x60",
    "Kernel panic - not syncing: corrupted stack end detected inside scheduler",
    "watchdog: BUG: soft lockup - CPU#0 stuck for 62s! [spin:211]",
    "watchdog: Watchdog detected hard LOCKUP on cpu 1",
    "rcu: INFO: rcu_preempt self-detected stall on CPU",
    "rcu: INFO: rcu_preempt detected expedited stalls on CPUs/tasks: { 1-... }",
    "INFO: task virtprof:536 blocked for more than 120 seconds.",
    "Linux version 6.1.0-60-amd64 (debian-kernel@lists.debian.org)",
]


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_told_from_what_any_boot_prints(tmp_path, fault):
    log = tmp_path / "console.log"
    log.write_text("\r\n".join([BANNER, *HARMLESS, ""]))
    assert_sound(log)
    log.write_text("\r\n".join([BANNER, *HARMLESS, f"[  203.532589] {fault}", ""]))
    with pytest.raises(AssertionError, match="console.log shows"):
        assert_sound(log)


def run_suite(folder, tests, **environment):
    """Runs these tests under the suite's own settings and hooks."""
    (folder / "tests/lab").mkdir(parents=True)
    (folder / "tests/harness").symlink_to(CHECKOUT / "tests/harness")
    for name in "pytest.ini", "tests/conftest.py", "tests/lab/conftest.py":
        shutil.copy(CHECKOUT / name, folder / name)
    (folder / "tests/lab/test_it.py").write_text(tests)
    return subprocess.run(
        [sys.executable, "-B", "-m", "pytest", "tests/lab"],
        cwd=folder,
        env={**os.environ, "VIRTPROF_LAB": "default", "TMPDIR": folder, **environment},
        capture_output=True,
        text=True,
    )


# Its machines answer whatever they are asked, and its consoles are files that the test writes.
STAGED_LAB = """
import os, pathlib, subprocess
from harness import lab as module, machine, program

module.STATES, os.geteuid = pathlib.Path.cwd(), lambda: 0
module.Lab._control = lambda lab, command: command != "status"
machine.Machine.install = lambda *_: None
machine.Machine._run = lambda *_, **__: program.Result(subprocess.CompletedProcess([], 0, b"", b""))
os.mkdir("default")
for name in "console", "web-01", "db-02", "spare-03":
    pathlib.Path(f"default/{name}.log").touch()

def test_it(lab):
    open("runs", "a").write("x")
    %s
"""


@pytest.mark.parametrize(
    "event, complaint",
    [
        ("pass", None),
        ("lab.consoles['host'].path.write_text('Oops: 0000\\n')", "console.log shows a fault"),
        (f"lab.consoles['db-02'].path.write_text('{BANNER}\\n' * 2)", "db-02.log shows a reboot"),
        ("lab.web.answers = lambda: False", "web-01 does not answer"),
    ],
)
def test_a_fault_in_the_lab_fails_a_test_that_passed(tmp_path, event, complaint):
    result = run_suite(tmp_path, STAGED_LAB % event)
    assert result.returncode == bool(complaint), result.stdout
    assert (complaint or "1 passed") in result.stdout
    assert (tmp_path / "runs").read_text() == "x"
    assert bool(list(tmp_path.glob("virtprof-lab-*/db-02.log"))) == bool(complaint)


@pytest.mark.parametrize(
    "tests, ci, passes",
    [
        ("def test_it(): pytest.skip('no /dev/kvm')", "", True),
        ("def test_it(): pytest.skip('no /dev/kvm')", "true", False),
        ("pytest.importorskip('no_such_tool')", "true", False),
        ("def test_it(): skips.skip_even_in_ci('no PMU')", "true", True),
    ],
)
def test_in_ci_a_skip_fails_unless_it_is_unavoidable(tmp_path, tests, ci, passes):
    result = run_suite(tmp_path, f"import pytest\nfrom harness import skips\n{tests}\n", CI=ci)
    assert (result.returncode == 0) == passes, result.stdout
    assert ("1 skipped" if passes else "CI may not skip") in result.stdout
