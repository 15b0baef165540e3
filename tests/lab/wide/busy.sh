# shellcheck shell=sh
# One container reads 4 MiB on each CPU in turn. Then others spin on low and high CPUs, two of them
# on the same. All stand still outside the window, so the kernel's counters cover the same work.

for cpu in 1 85 155 159; do
    contained "spin-$cpu" taskset -c "$cpu" sh -c 'kill -STOP $$; exec spin'
    spinners="$spinners $!"
done
for name in crowded-a crowded-b; do
    contained $name taskset -c 100 sh -c 'kill -STOP $$; exec spin'
    spinners="$spinners $!"
done
contained reader sh -c 'kill -STOP $$; exec roam /dev/nullb0 4194304'
reader=$!

await_stop() {
    for pid in "$@"; do
        until grep -q 'State:.T' "/proc/$pid/status"; do sleep 0.1; done
    done
}

read_counters() {
    grep '' /sys/fs/cgroup/lxc.payload.*/cpu.stat
}

# shellcheck disable=SC2086
work() {
    kill -CONT $reader
    wait $reader
    kill -CONT $spinners
    sleep 5
    kill -STOP $spinners
    await_stop $spinners
}

# shellcheck disable=SC2086
await_stop $spinners $reader
read_counters >before
record_during work -F 3 -e cpu-clock,page-faults
read_counters >after
cp "$(cgroup_of reader)/io.stat" .
# shellcheck disable=SC2086
kill -KILL $spinners
