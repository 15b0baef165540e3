"""Recordings whose guest frames tell their file, as those made with --guest-memory do."""

import subprocess

from harness.program import WORKLOADS
from harness.stage import stage

SPIN = WORKLOADS / "spin"


def symbols_of(program):
    lines = subprocess.run(["nm", program], capture_output=True, text=True).stdout.splitlines()
    return {line.split()[2]: int(line.split()[0], 16) for line in lines if line[0] != " "}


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
