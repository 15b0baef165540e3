"""Recordings whose guest frames tell their file, as those made with --guest-memory do."""

import subprocess

from harness.program import WORKLOADS
from harness.stage import stage

SPIN = WORKLOADS / "spin"


def symbols_of(program):
    lines = subprocess.run(["nm", program], capture_output=True, text=True).stdout.splitlines()
    return {line.split()[2]: int(line.split()[0], 16) for line in lines if line[0] != " "}


def stage_contained_file(data, stamp, pid, container_id, path="/app"):
    """Frame 10 of the guest `web`, in hot_beta of a copy of spin that the process PID ran."""
    offset = symbols_of(SPIN)["hot_beta"] - 0x400000
    container = f" container_id={container_id}" if container_id else ""
    lines = [
        "tenant id=2 name=web key=web kind=vm",
        f"process id=9 tenant=2 name=app pid={pid}{container}"
        + (f" container={container_id[:12]}" if container_id else ""),
        f"module id=10 tenant=2 name=app path={path} pid={pid}{container} "
        + "file_size={} file_mtime_s={}".format(*stamp),
        f"frame id=10 space=guest-user module=10 address=10 file_offset={offset}",
        "stack id=10 frame=10",
        "sample tenant=2 process=9 space=guest-user stack=10 count=1",
    ]
    return stage(data, "\n".join([*lines, "seconds 1"]))


def stage_sampled_files(data, *stamps, function=None):
    """Frames 10, 11... of the guest `web`, in hot_beta of /bin/spin, each with its (size, mtime)."""
    offset = symbols_of(SPIN)["hot_beta"] - 0x400000
    lines = ["tenant id=2 name=web key=web kind=vm"]
    for row, stamp in enumerate(stamps, 10):
        lines += [
            f"module id={row} tenant=2 name=spin path=/bin/spin"
            + (" file_size={} file_mtime_s={}".format(*stamp) if stamp else ""),
            f"frame id={row} space=guest-user module={row} address={row} file_offset={offset}"
            + (f" function={function}" if function else ""),
            f"stack id={row} frame={row}",
            f"sample tenant=2 space=guest-user stack={row} count=1",
        ]
    stage(data, "\n".join([*lines, "seconds 1"]))
