"""A staged host whose every figure is known, for the tests of the commands that read one."""

from harness.stage import word

HOSTILE = b'=cmd|<script>"a",b;\n\x1b[2J\xc2\x9b\xe2\x80\xae\xff'

SCENE = """
meta sample_hz={hz}
meta started_ns=1740834000s
meta hostname={host}
tenant id=1 name=host key=host kind=host
tenant id=2 name={vm} key=vm/2 kind=vm runtime=libvirt-qemu runtime_id=uuid-2
tenant id=3 name={container} key=container/3 kind=container runtime=docker runtime_id=c3
tenant id=4 name=db-02 key=vm/4 kind=vm
vcpu id=5 tenant=2 vcpu=0 vcpu_id=4 host_tid=401
process id=6 tenant=3 name={process} host_pid=33 pid=1 user={process}
module id=7 name=libc.so.6
frame id=10 space=host-user function=main
frame id=11 space=host-user function={function}
frame id=12 space=host-user module=7 file_offset=631216
frame id=13 space=host-user function=walk
frame id=14 space=host-kernel function=kvm_fast_pio
inlined frame=13 depth=1 function=step
stack id=20 frame=10
stack id=21 caller=20 frame=11
stack id=22 caller=20 frame=12
stack id=23 caller=20 frame=13
stack id=24 caller=23 frame=13
stack id=25 frame=14
"""

# What happens in one second while the container keeps the VM waiting.
CONTENDED = """
usage tenant=2 role=vcpu cpu_ns=300ms wait_ns=700ms quota_ns=100ms switches=50 migrations=0
usage tenant=2 role=emulator cpu_ns=10ms wait_ns=20ms quota_ns=0 switches=5 migrations=1
usage tenant=3 role=task cpu_ns=600ms wait_ns=30ms quota_ns=0 switches=40 migrations=0
budget vcpu=5 wall_ns=1s run_ns=300ms wait_ns=700ms halted_ns=0 blocked_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=550ms
blame victim=3 role=task cause=neighbour culprit=2 wait_ns=40ms
blame victim=3 role=task cause=host culprit=1 wait_ns=20ms
placement tenant=2 cpu=1 run_ns=310ms wait_ns=720ms
exit tenant=2 reason=io count=100 handling_ns=2ms wait_ns=0 sleep_ns=0
exit tenant=2 reason=hlt count=7 handling_ns=1ms wait_ns=0 sleep_ns=0
exit_bucket tenant=2 reason=io low_ns=0 high_ns=10us count=80
exit_bucket tenant=2 reason=io low_ns=100us high_ns=200us count=20
sample tenant=3 process=6 space=host-user stack=21 count=40
sample tenant=3 process=6 space=host-user stack=22 count=15
sample tenant=3 process=6 space=host-user stack=24 count=5
sample tenant=2 space=guest-kernel stack=25 count=27
sample tenant=2 space=host-kernel reason=io stack=25 count=3
victim_sample victim=2 tenant=3 process=6 space=host-user stack=21 count=35
quality_count what=own_cpu_ns count=2ms
"""

CALM = """
usage tenant=2 role=vcpu cpu_ns=1s wait_ns=0 quota_ns=0 switches=1 migrations=0
placement tenant=2 cpu=1 run_ns=1s wait_ns=0
sample tenant=2 space=guest-kernel count={samples}
"""


def scene(hz=100, **names):
    defaults = dict(host="kvm-7", vm="web-01", container="batch", process="spin")
    names = {**defaults, "function": "hot_alpha", **names}
    return SCENE.format(hz=hz, **{part: word(name) for part, name in names.items()})


def contended(seconds):
    return f"{CONTENDED}seconds {seconds}\n"


def calm(seconds, hz=100):
    return f"{CALM.format(samples=hz)}seconds {seconds}\n"


def hostile_scene():
    return scene(**dict.fromkeys(["host", "vm", "container", "process", "function"], HOSTILE))


def crowd(count):
    """So many more containers, each waiting longer than the one before."""
    return "".join(
        f"tenant id={100 + n} name=job-{n} key=job/{n} kind=container\n"
        f"usage tenant={100 + n} role=task cpu_ns=1ms wait_ns={200_000 + n}us quota_ns=0\n"
        for n in range(count)
    )


def frozen(began_ms):
    """A second in which the container stops the VM for 400 ms, and it otherwise runs."""
    return f"""
        usage tenant=2 role=vcpu cpu_ns=600ms wait_ns=0 quota_ns=0
        wait tenant=2 role=vcpu waits=1 stalls=0 wait_max_ns=0
        blocked_time tenant=2 role=vcpu vcpu=5 cause=paused culprit=3 thread=cron blocked_ns=400ms
        stall tenant=2 role=vcpu vcpu=5 host_tid=401 began_ns={began_ms}ms cause=paused culprit=3 \
            process=cron part_ns=400ms duration_ns=400ms ends=1
        seconds 1
    """
