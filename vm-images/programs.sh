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
