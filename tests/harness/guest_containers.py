"""Containers inside a guest, made as Docker makes them but without its daemon, which is too slow."""

ALPHA, BETA = "a1" * 32, "b2" * 32
MTIME_S = 1_700_000_000

PREPARE = """
mount -t cgroup2 none /sys/fs/cgroup
mount -t tmpfs none /var/lib
modprobe overlay
"""
UNDO = (
    "umount -l /var/lib; rmdir /sys/fs/cgroup/docker/* /sys/fs/cgroup/docker; umount /sys/fs/cgroup"
)


def start_container(id, name, program):
    """Lines of shell that run the static PROGRAM as /app, on overlayfs."""
    folder = f"/var/lib/docker/containers/{id}"
    inside = f"""
        echo 0 >/sys/fs/cgroup/docker/{id}/cgroup.procs
        busybox mount -t overlay -o lowerdir=image:empty none root
        cd root; busybox pivot_root . old; exec /app"""
    return f"""
        busybox mkdir -p /sys/fs/cgroup/docker/{id} {folder}/image/old {folder}/empty {folder}/root
        cd {folder}
        echo '{{"Name": "/{name}"}}' >config.v2.json
        busybox cp {program} image/app
        busybox touch -d @{MTIME_S} image/app
        busybox unshare -m busybox sh -ec '{inside}' &
    """
