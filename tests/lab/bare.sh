# shellcheck shell=sh
# The scenes of test_bare.py. Each leaves NAME.data, and what the kernel itself counted.

record() {
    name=$1
    shift
    virtprof record -o "$name.data" "$@" 2>"$name.log" &
    recorder=$!
    until grep -qs 'Recording to' "$name.log"; do
        kill -0 $recorder
        sleep 0.1
    done
}

finish() {
    kill $recorder
    wait $recorder
}

load_kvm() {
    insmod "/kvm/$1/kvm.ko"
    insmod "/kvm/$1/kvm-amd.ko"
}

# The kernel lets go of a module some time after its last user has ended.
unload_kvm() {
    for module in kvm_amd kvm; do
        until rmmod $module 2>/dev/null; do sleep 0.2; done
    done
}

start_vm() {
    rm -f /tmp/ready
    tinyvm -name "$1" -mode "$2" >/tmp/ready &
    vm=$!
    until [ -s /tmp/ready ]; do sleep 0.1; done
}

stop() {
    kill "$1"
    wait "$1" || true
}

count_exits() {
    tinyvm -name counted -mode timed -count 2000
}

# The hook on entries is the last of KVM's.
await_hooks() {
    until grep -qs kvm_entry /proc/$recorder/fdinfo/*; do
        kill -0 $recorder
        sleep 0.2
    done
}

# The idle guest halts before virtprof can hear of KVM, and never wakes.
record late
kill -STOP $recorder
load_kvm whole
start_vm idle halt
sleep 0.5
kill -CONT $recorder
await_hooks
idle=$vm
start_vm busy spin
sleep 2
stop $vm
count_exits
finish
stop $idle

# The sampler's timer makes the interrupts, and ftrace times them.
tracing=/sys/kernel/tracing
start_vm interrupted spin
kill -STOP $vm
record interrupts -F 999
cut -d' ' -f2 /tmp/ready >$tracing/set_event_pid
echo 'irq_vectors:local_timer_entry irq_vectors:local_timer_exit' >$tracing/set_event
kill -CONT $vm
sleep 1
kill -STOP $vm
finish
echo >$tracing/set_event
cat $tracing/trace >interrupts.trace
kill -CONT $vm
stop $vm

unload_kvm
load_kvm without-btf
ls /sys/kernel/btf >without-btf.types
start_vm idle halt
record without-btf -F 0
count_exits
finish

# Debian's kernel has struct kvm_vcpu among its own types too, so here it gets another name.
cp /sys/kernel/btf/vmlinux /tmp/types
offset=$(strings -t d /tmp/types | grep ' kvm_vcpu$' | awk '{ print $1 }')
printf x | dd of=/tmp/types bs=1 seek="$offset" conv=notrunc
mount --bind /tmp/types /sys/kernel/btf/vmlinux
record without-types -F 0
count_exits
finish
umount /sys/kernel/btf/vmlinux
stop $vm

# This kernel has no real-time groups, only one limit for each CPU.
echo 30000 >/proc/sys/kernel/sched_rt_runtime_us
echo 100000 >/proc/sys/kernel/sched_rt_period_us
mkdir /sys/fs/cgroup/lxc.payload.capped
spin &
capped=$!
echo $capped >/sys/fs/cgroup/lxc.payload.capped/cgroup.procs
chrt -f -p 10 $capped
virtprof record -o realtime.data -F 0 -d 2
stop $capped
