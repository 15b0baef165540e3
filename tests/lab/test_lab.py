"""The lab is what the other tests take it for."""

import pytest

from harness.program import wait_for

pytestmark = pytest.mark.lab


def test_it_has_the_kernel_and_the_cgroups_of_its_variant(lab):
    release = "6.12." if lab.variant == "linux-6.12" else "6.1."
    for machine in lab, lab.web:
        assert machine.run("uname -r").stdout.startswith(release)
    assert lab.web.cgroup.startswith("/sys/fs/cgroup/cpu/") == (lab.variant == "cgroup-v1")


def test_a_scene_leaves_nothing_running(lab):
    with lab.scene():
        job = lab.start("sleep 1d | cat")
        lab.run(f"pgrep -g {job.pid}")
    lab.run(f"pgrep -r S -g {job.pid}", status=1)


@pytest.mark.variants("default")
def test_the_emulator_survives_its_race_over_cpu_0s_flags(lab):
    """See vm-images/emulator.sh. Debian's own QEMU crashes the guest or the host within seconds."""
    lab.start(["fxrstor"], cpus=[1])
    lab.run("taskset -c 0 timeout 3 tinyvm -mode cpuid", status=124)


def await_fault(lab, machine, sign):
    """Takes it from the console, so that it does not fail the test."""
    console = lab.consoles[machine.name]
    wait_for(lambda: sign in (console.find_fault() or ""), f"{sign} on the console", pause=0.1)


def test_every_kernel_reports_its_warnings_and_lock_ups(lab):
    switches = (
        "/proc/sys/kernel/soft_watchdog /sys/module/rcupdate/parameters/rcu_cpu_stall_suppress"
    )
    for machine in lab, lab.web, lab.db:
        assert machine.run(f"cat {switches}").stdout.split() == ["1", "0"]
        machine.write("/dev/kmsg", "<4>WARNING: CPU: 0 PID: 1 at a test of the lab\n")
        await_fault(lab, machine, "a test of the lab")


@pytest.mark.variants("default")
def test_a_guests_real_lock_up_panic_and_reboot_are_found(lab):
    guest = lab.spare_guest(boot_options="panic=1")
    guest.run("echo 1 >/proc/sys/kernel/watchdog_thresh; setsid -f spin >/dev/null 2>&1")
    # The watchdog excuses a stall that begins just after the CPU was idle, so they keep coming.
    stop, resume = (f"kill -{signal} {guest.pid}" for signal in ("STOP", "CONT"))
    stalls = lab.start(f"while sleep 1; do {stop}; sleep 3; {resume}; done")
    await_fault(lab, guest, "soft lockup")
    stalls.stop()
    lab.run(resume)
    guest.run("echo 30 >/proc/sys/kernel/watchdog_thresh")
    guest.run("setsid -f sh -c 'sleep 1; echo c >/proc/sysrq-trigger' >/dev/null 2>&1")
    await_fault(lab, guest, "Kernel panic")
    await_fault(lab, guest, "a reboot that no test asked for")
