# shellcheck shell=bash
# The QEMU that runs the labs. It is Debian 13's, since Debian 12's has more faults under nested guests.

# Whenever any emulated CPU restores its x87 state, QEMU's cpu_clear_ignne() rewrites a word of
# CPU 0's flags, without a lock. If CPU 0 enters or leaves a guest just then, it loses its change to
# the flag for nested paging, and the guest or the host crashes. The function only serves MS-DOS's
# way of reporting x87 errors, so this copy of QEMU has a `ret` at its start.
make_emulator() {
    local program=$1/qemu-system-x86_64 offset
    cp "$2/usr/bin/qemu-system-x86_64" "$program"
    offset=$(objdump -F --disassemble=cpu_clear_ignne "$program" |
        grep -oP '^\w+ <cpu_clear_ignne\b.*File Offset: \K\w+')
    printf '\xc3' | dd of="$program" bs=1 seek="$((offset))" conv=notrunc status=none
}

emulator_files() {
    unpacked trixie qemu-system-x86
}

# emulator OPTION...: runs it, ahead of other work.
emulator() {
    local files mended libraries
    files=$(emulator_files)
    mended=$(cached make_emulator "$files")
    libraries=$files/usr/lib/x86_64-linux-gnu
    QEMU_MODULE_DIR=$libraries/qemu nice -n "$((-5 - $(nice)))" \
        "$libraries/ld-linux-x86-64.so.2" --library-path "$libraries" "$mended/qemu-system-x86_64" \
        -L "$files/usr/share/qemu" -L "$files/usr/share/seabios" "$@"
}
