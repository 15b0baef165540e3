# shellcheck shell=sh
# The scenes of test_two_nodes.py. Each leaves NAME.data.

record() {
    name=$1
    shift
    virtprof record -o "$name.data" -F 0 "$@"
}

# start NAME WORD COMMAND...: in a cgroup of that name, until it has printed WORD. Sets $pid.
start() {
    folder=/sys/fs/cgroup/$1 word=$2
    shift 2
    mkdir -p "$folder"
    rm -f /tmp/said
    sh -c 'echo $$ >"$0/cgroup.procs"; exec "$@"' "$folder" "$@" >/tmp/said 2>&1 &
    pid=$!
    until grep -qs "$word" /tmp/said; do
        kill -0 $pid
        sleep 0.1
    done
}

pin() {
    for thread in /proc/"$2"/task/*; do
        taskset -p $((1 << $1)) "${thread##*/}" >/dev/null
    done
}

insmod /kvm/whole/kvm.ko
insmod /kvm/whole/kvm-amd.ko
echo +cpu +memory >/sys/fs/cgroup/cgroup.subtree_control
echo 0 >/proc/sys/kernel/numa_balancing
echo never >/sys/kernel/mm/transparent_hugepage/enabled

start far ready numactl -N 1 tinyvm -name far -memory-mib 80
far=$pid
pin 0 $far
start . ready numactl -N 0 -i 0,1 tinyvm -name split -memory-mib 32 -mode mmio -sleep-us 20000
split=$pid
start lxc.payload.box full numactl -N 0 -i 0,1 hoard 16 touch
box=$pid
numastat -p $far >far.numastat
numastat -p $split >split.numastat
numastat -p $box >box.numastat
pin 1 $$
record remote -d 2
kill $box
kill -STOP $split

# The advice is to keep it to the node that has its memory. Then a tool moves the other
# guest's pages, and the NUMA balancer probes this one's.
pin 0 $$
pin 1 $far
record moved -- sh -c "sleep 1.5
    migratepages $split 1 0
    echo 1 >/proc/sys/kernel/numa_balancing
    until grep -q 'numa_pte_updates [1-9][0-9][0-9][0-9][0-9]' /proc/vmstat; do sleep 0.2; done
    echo 0 >/proc/sys/kernel/numa_balancing"
kill -KILL $far $split
wait

# The hog wants all that is free, and a third of what the guest has.
mkswap /dev/vda
swapon /dev/vda
start guest ready taskset 2 numactl -i 0,1 tinyvm -name guest -memory-mib 200 -mode touch -irqchip
start lxc.payload.steady full hoard 32 lock
free_mib=$(awk '/^MemFree/ { print int($2 / 1024) }' /proc/meminfo)
start lxc.payload.ballast full numactl -i 0,1 hoard $((free_mib - 250)) lock
grep pgsteal_kswapd /proc/vmstat >before.vmstat
start . 'Recording to' virtprof record -o short.data -F 0
recorder=$pid
sleep 0.5
free_mib=$(awk '/^MemFree/ { print int($2 / 1024) }' /proc/meminfo)
start lxc.payload.hog full numactl -i 0,1 hoard $((free_mib + 60)) lock
sleep 3
kill $recorder
wait $recorder
grep pgsteal_kswapd /proc/vmstat >after.vmstat
