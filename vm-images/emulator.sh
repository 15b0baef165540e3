# shellcheck shell=bash
# The QEMU that runs the labs. It is Debian 13's, since Debian 12's has more faults under nested guests.

# overwrite PROGRAM OFFSET: puts standard input there.
overwrite() {
    dd of="$1" bs=1 seek="$(($2))" conv=notrunc status=none
}

# This copy of QEMU has two faults patched out, each of which crashes nested guests now and then.
make_emulator() {
    local program=$1/qemu-system-x86_64 offset store
    cp "$2/usr/bin/qemu-system-x86_64" "$program"

    # Whenever any emulated CPU restores its x87 state, cpu_clear_ignne() rewrites a word of CPU 0's
    # flags, without a lock. If CPU 0 enters or leaves a guest just then, it loses its change to the
    # flag for nested paging. The function only serves MS-DOS's way of reporting x87 errors, so it
    # gets a `ret` at its start.
    offset=$(objdump -F --disassemble=cpu_clear_ignne "$program" |
        grep -oP '^\w+ <cpu_clear_ignne\b.*File Offset: \K\w+')
    printf '\xc3' | overwrite "$program" "$offset"

    # VMRUN delivers an injected interrupt, but also leaves it in exception_index. If the CPU is
    # kicked before its next exit, the guest gets the interrupt again, even with interrupts off. That
    # store is the only one below `env` just before the delivery, and it becomes a `nop` of six
    # bytes. Addresses in this part of the program are offsets in its file.
    store=$(objdump --disassemble=helper_vmrun "$program" | grep -B12 '<do_interrupt_x86_hardirq' |
        grep -oP '^ *\K\w+(?=:\t89( \w\w){3} ff ff +\tmov +%esi,-0x)')
    printf '\x66\x0f\x1f\x44\x00\x00' | overwrite "$program" "0x$store"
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
