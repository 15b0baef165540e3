"""A small staged host for the tests of exports."""

HOSTILE = b"=</script><script>window.owned=1</script><img src=x>\"';\n\x1b[2J\xff"

# In each of 10 s: web-01 has 30 + 10 + 5 samples, and batch 36 + 12.
HOST = """
meta sample_hz=100
meta sample_event=cpu-clock
meta hostname=rack-7
meta note='ticket 4711'
tenant id=1 name=host key=host kind=host
tenant id=2 name={vm} key=vm/1 kind=vm
tenant id=3 name=batch key=container/batch kind=container
vcpu id=4 tenant=2 vcpu=0
process id=5 tenant=2 name=qemu
process id=6 tenant=3 name={process}
frame id=10 space=host-user function=main
frame id=11 space=host-user function={function}
frame id=12 space=host-user function=hot_beta
frame id=13 space=guest-kernel function=chacha_permute
frame id=14 space=host-kernel function=kvm_emulate_io
stack id=20 frame=10
stack id=21 caller=20 frame=11
stack id=22 caller=20 frame=12
stack id=23 frame=13
stack id=24 frame=14
sample tenant=2 process=5 space=guest-kernel stack=23 count=30
sample tenant=2 process=5 space=guest-user count=10
sample tenant=2 process=5 space=host-kernel stack=24 count=5
sample tenant=3 process=6 space=host-user stack=21 count=36
sample tenant=3 process=6 space=host-user stack=22 count=12
usage tenant=2 role=vcpu cpu_ns=450ms wait_ns=550ms quota_ns=70ms
usage tenant=3 role=task cpu_ns=480ms wait_ns=450ms quota_ns=0
budget vcpu=4 wall_ns=1000ms run_ns=450ms wait_ns=550ms quota_ns=70ms halted_ns=0 blocked_ns=0
blame victim=2 role=vcpu cause=neighbour culprit=3 wait_ns=480ms
blame victim=3 role=task cause=neighbour culprit=2 wait_ns=450ms
exit tenant=2 reason=io count=900 handling_ns=9ms wait_ns=0 sleep_ns=0
seconds 10
"""
