# shellcheck shell=sh
# Two containers spin, each alone on a tickless CPU, and only one of those CPUs is sampled.

spinners=''
for cpu in 158 159; do
    contained "tickless-$cpu" taskset -c "$cpu" spin
    spinners="$spinners $!"
done

count_timer_interrupts() {
    grep LOC: /proc/interrupts >before
    sleep 3
    grep LOC: /proc/interrupts >after
}

record_during count_timer_interrupts -F 99 -C 158
# shellcheck disable=SC2086
kill -KILL $spinners
