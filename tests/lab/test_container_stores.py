"""Real containers keep their names wherever their runtime is told to store them."""

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]

ROOTFS = "/run/busybox-root"
CONTAINER = f"--network none --rootfs {ROOTFS} /bin/busybox sleep 600"
UID = 4321


def listed(lab, prefix=""):
    rows = lab.run(f"{prefix} virtprof list --format json").rows
    return {row["id"]: (row["tenant"], row["runtime"]) for row in rows}


def hiding(path):
    return f"""unshare --mount sh -c 'mount -t tmpfs none {path} && exec "$@"' -"""


def start(lab, podman, name):
    lab.run(f"mkdir -p {ROOTFS}/bin; cp /usr/bin/busybox {ROOTFS}/bin; chmod -R a+rwX {ROOTFS}")
    lab.undo.append(lambda: lab.run(f"{podman} rm -f -t 0 {name}; rm -r {ROOTFS}"))
    return lab.run(f"{podman} run -d --name {name} {CONTAINER}").stdout.strip()


def test_docker_with_a_data_root_that_no_file_gives(lab):
    container = lab.run("docker inspect -f '{{.Id}}' cache-01").stdout.strip()
    assert listed(lab, hiding("/var/lib/docker"))[container] == ("cache-01", "docker")


def test_podman_with_its_own_graphroot_while_recording(lab):
    started = []
    podman = "podman --root /run/elsewhere --storage-driver vfs"
    recording = lab.record(
        "-F", 0, seconds=None, during=lambda: started.append(start(lab, podman, "pea"))
    )
    row = recording.row("tenants", id=started[0])
    assert (row["tenant"], row["runtime"]) == ("pea", "podman")


def test_rootless_podman_with_a_store_outside_the_home_of_a_user_who_is_not_in_passwd(lab):
    lab.undo.append(lambda: lab.run(f"systemctl stop user@{UID}; userdel -rf ann"))
    lab.run(f"useradd -m -u {UID} ann && systemctl start user@{UID}")
    settings = f"XDG_RUNTIME_DIR=/run/user/{UID} XDG_DATA_HOME=/home/ann/elsewhere"
    podman = f"cd / && runuser -u ann -- env {settings} podman --storage-driver vfs"
    container = start(lab, podman, "bean")
    no_passwd = """unshare --mount sh -c 'mount --bind /dev/null /etc/passwd && exec "$@"' -"""
    assert listed(lab, no_passwd)[container] == ("bean", "podman")
