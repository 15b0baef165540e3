# shellcheck shell=bash
# Programs of this machine, for a lab that has only an initramfs.

libraries_in() {
    grep -oP '\s\K/\S+' | sort -u
}

add_programs() {
    local tree=$1
    shift
    mkdir -p "$tree/bin"
    cp "$@" "$tree/bin/"
    # ldd fails on a static program.
    ldd "$@" 2>/dev/null | libraries_in | xargs -r cp -L --parents -t "$tree" || true
}

# finish_script FOLDER: waits for the emulator that runs script-init, and unpacks what it sent.
finish_script() {
    local folder=$1 pid
    pid=$(<"$folder/pid")
    # shellcheck disable=SC2064 # The variable is gone by then.
    trap "kill -KILL $pid" EXIT
    timeout --foreground 1500 tail --pid "$pid" -f /dev/null && trap - EXIT
    rm "$folder/initrd"
    grep -qs '^lab: done' "$folder/console.log" || {
        tail -n 40 "$folder/console.log" >&2
        exit 1
    }
    mkdir -p "$folder/out"
    tar -xzf "$folder/out.tar.gz" -C "$folder/out"
}
