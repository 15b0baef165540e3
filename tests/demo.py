"""./dev demo: stages a noisy neighbour on this machine, and profiles it."""

import os
import shlex
import shutil
import subprocess
import tempfile
from pathlib import Path

from harness.host import Host
from harness.program import BUILD, VIRTPROF

RECORDING = BUILD / "demo.data"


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


def show(*arguments, lines=None):
    print(f"\n$ virtprof {shlex.join(arguments)}", flush=True)
    width = {**os.environ, "COLUMNS": str(shutil.get_terminal_size((100, 24)).columns)}
    output = subprocess.check_output([VIRTPROF, *arguments], cwd=BUILD, env=width, text=True)
    print("".join(output.splitlines(keepends=True)[:lines]), end="")


def main():
    RECORDING.unlink(missing_ok=True)
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder)) as host:
        stage_tenants(host)
        show("record", "-d", "5", "-o", RECORDING.name)
    show("report", RECORDING.name)
    show("report", RECORDING.name, "--view", "steal", "--victim", "web-01", lines=4)
    show("report", RECORDING.name, "--view", "functions", "--victim", "web-01", lines=4)
    print(f"\nThe tenants are gone. Try: build/virtprof top build/{RECORDING.name}")


if __name__ == "__main__":
    main()
