# shellcheck shell=sh
# What the wide lab's scenes share. Each other file here is a scene, for busybox's shell. It runs
# in a subshell, in a folder of its own name, and the tests read what it leaves there.

echo +cpu +cpuset +io >/sys/fs/cgroup/cgroup.subtree_control

cgroup_of() {
    echo "/sys/fs/cgroup/lxc.payload.$1"
}

# contained NAME COMMAND...: starts it in a container's cgroup, and leaves its PID in $!.
contained() {
    cgroup=$(cgroup_of "$1")
    shift
    mkdir -p "$cgroup"
    (echo 0 >"$cgroup/cgroup.procs" && exec "$@") &
}

# record_during FUNCTION OPTION...: makes recording.data, whose window holds the call.
record_during() {
    during=$1
    shift
    virtprof record -o recording.data "$@" 2>stderr &
    recorder=$!
    until grep -qs 'Recording to' stderr; do
        kill -0 $recorder || { cat stderr && false; }
        sleep 0.5
    done
    "$during"
    kill $recorder
    wait $recorder
}
