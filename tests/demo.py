"""Stages a noisy neighbour on this machine, and profiles it."""

import argparse
import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.host import Host
from harness.program import BUILD, VIRTPROF

RECORDING = "demo.data"


def stage_tenants(host):
    cpu = [host.cpu]
    if os.access("/dev/kvm", os.R_OK | os.W_OK):
        print(f"Starting three small KVM guests and a container, on CPU {host.cpu}.")
        start = host.vm
        host.vm("cache-03", cpus=cpu, mode="idle")
    else:
        print(f"There is no /dev/kvm, so containers stand in for guests, on CPU {host.cpu}.")
        start = host.container
    start("web-01", cpus=cpu)
    start("db-02", cpus=cpu, limit=0.2)
    host.container("batch", cpus=cpu)


def show(folder, *arguments, lines=None):
    print(f"\n$ virtprof {shlex.join(arguments)}", flush=True)
    width = {**os.environ, "COLUMNS": str(shutil.get_terminal_size((100, 24)).columns)}
    output = subprocess.check_output([VIRTPROF, *arguments], cwd=folder, env=width, text=True)
    print("".join(output.splitlines(keepends=True)[:lines]), end="")


def main():
    parser = argparse.ArgumentParser(prog="./dev demo", description=__doc__)
    parser.add_argument("folder", nargs="?", type=Path, default=BUILD, help="for the recording")
    parser.add_argument("--seconds", default="5")
    options = parser.parse_args()
    folder = options.folder

    (folder / RECORDING).unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as scratch, Host(Path(scratch)) as host:
        stage_tenants(host)
        show(folder, "record", "-d", options.seconds, "-o", RECORDING)
    show(folder, "report", RECORDING)
    for view in "steal", "functions":
        show(folder, "report", RECORDING, "--view", view, "--victim", "web-01", lines=6)
    program, recording = os.path.relpath(VIRTPROF), os.path.relpath(folder / RECORDING)
    print(f"\nThe tenants are gone. Try: {program} top {recording}")


if __name__ == "__main__":
    main()
