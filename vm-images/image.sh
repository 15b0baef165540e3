# shellcheck shell=bash
# The disk that the lab's host and its guests boot: Debian, with the files of root/ laid over it.

# pack_initramfs TREE ROOT INIT MODULE...: prints an initramfs of TREE, with ROOT's busybox, the
# script INIT, and ROOT's MODULEs and their dependencies in /modules, named in the order to load.
pack_initramfs() {
    local tree=$1 root=$2 init=$3 module order=10
    shift 3
    mkdir -p "$tree"/{bin,dev,modules,proc,sys,root}
    cp "$root/usr/bin/busybox" "$tree/bin/"
    cp "$init" "$tree/init"
    for module in $(modprobe -d "$root" -S "$(ls "$root/lib/modules")" -a --show-depends "$@" |
        awk '$1 == "insmod" && !seen[$2]++ { print $2 }'); do
        order=$((order + 1))
        xz -dcf "$module" >"$tree/modules/$order.ko"
    done
    (cd "$tree" && find . | bin/busybox cpio -o -H newc 2>/dev/null)
}

replace_kernel() {
    local tree=$1 kernel=$2
    rm -r "${tree:?}"/boot/* "${tree:?}"/usr/lib/modules/*
    cp -a "$kernel"/boot/* "$tree/boot/"
    cp -a "$kernel"/lib/modules/* "$tree/usr/lib/modules/"
    depmod -b "$tree" "$(ls "$tree/lib/modules")"
}

# One key logs in to every machine of the lab, and one names them all.
add_keys() {
    local tree=$1
    rm -f "$tree"/etc/ssh/ssh_host_*
    mkdir -p "$tree/root/.ssh"
    ssh-keygen -q -t ed25519 -N '' -C lab -f "$tree/etc/ssh/ssh_host_ed25519_key"
    ssh-keygen -q -t ed25519 -N '' -C lab -f "$tree/root/.ssh/id_ed25519"
    cp "$tree/root/.ssh/id_ed25519.pub" "$tree/root/.ssh/authorized_keys"
    echo "* $(<"$tree/etc/ssh/ssh_host_ed25519_key.pub")" >"$tree/root/.ssh/known_hosts"
}

# Under emulation, whatever runs unasked slows the boot and disturbs the measurements.
choose_services() {
    local tree=$1
    systemctl -q --root "$tree" enable lab.service
    rm -f "$tree"/etc/systemd/system/timers.target.wants/* \
        "$tree"/etc/systemd/system/*.wants/{podman,netavark,cni}* \
        "$tree"/etc/systemd/system/multi-user.target.wants/{e2scrub_reap,libvirt-guests}.service
    systemctl -q --root "$tree" mask getty.target systemd-logind.service ldconfig.service \
        systemd-tmpfiles-clean.timer systemd-journal-catalog-update.service
    # libvirt would probe this emulator too.
    rm "$tree/usr/bin/qemu-system-i386"
}

# make_image FOLDER ROOT KERNEL: fills FOLDER with root.ext4, vmlinuz, initrd and the ssh keys.
make_image() {
    local folder=$1 root=$2 kernel=$3 tree=$1/tree
    # The tree shares its files with the cached root, so they are replaced and never edited.
    cp -al "$root" "$tree"
    cp -r --remove-destination "${recipes:?}"/root/* "$tree/"
    [[ $kernel == "$root" ]] || replace_kernel "$tree" "$kernel"
    add_keys "$tree"
    choose_services "$tree"
    mkdir "$tree/scratch"
    cp "$tree"/boot/vmlinuz-* "$folder/vmlinuz"
    pack_initramfs "$folder/initramfs" "$tree" "$recipes/initramfs-init" \
        virtio_pci virtio_blk crc32c_generic ext4 >"$folder/initrd"
    cp "$folder"/{vmlinuz,initrd} "$tree/boot/"
    cp "$tree"/root/.ssh/{id_ed25519,known_hosts} "$folder/"
    mke2fs -q -t ext4 -O ^has_journal -E lazy_itable_init=0 -d "$tree" "$folder/root.ext4" 8G >/dev/null
    rm -r "$tree" "$folder/initramfs"
}

# lab_image [KERNEL_PACKAGE]
lab_image() {
    local root kernel contents
    root=$(debian_root)
    kernel=$root
    [[ -z ${1:-} ]] || kernel=$(unpacked bookworm "$1")
    contents=$(cd "$recipes" && find image.sh initramfs-init root -type f | LC_ALL=C sort |
        xargs sha256sum)
    cached make_image "$root" "$kernel" "$contents"
}
