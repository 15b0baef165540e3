"""./dev bench [NAME...]: what virtprof costs, beside other tools. docs/cost.md has the method."""

import argparse
import tempfile
from pathlib import Path

from bench import (
    always_on,
    full_host,
    history,
    hooks,
    importing,
    packets,
    incidents,
    stacks,
    storage,
)
from bench.crowd import Crowd
from harness.host import Host

BENCHMARKS = {
    "switch": hooks.switch,
    "exit": hooks.vm_exit,
    "packet": packets.delivered,
    "requests": storage.requests,
    "full": full_host.ten_seconds,
    "steady": always_on.steady,
    "hour": full_host.hour,
    "scale": full_host.scale,
    "import": importing.sched_record,
    "stacks": stacks.whole,
    "clients": always_on.clients,
    "history": history.retention,
    "soak": always_on.soak,
    "freeze": incidents.freeze,
    "alarms": incidents.false_alarms,
}
ONLY_BY_NAME = ["soak", "freeze", "alarms"]


def parse_arguments():
    parser = argparse.ArgumentParser(prog="./dev bench", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--brief", action="store_true", help="only check that they run")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(BENCHMARKS):
        parser.error(f"there is no benchmark {', '.join(unknown)}")
    return arguments


def main():
    arguments = parse_arguments()
    names = arguments.names or [name for name in BENCHMARKS if name not in ONLY_BY_NAME]
    with tempfile.TemporaryDirectory() as folder, Host(Path(folder)) as host, Crowd(host) as crowd:
        for name in names:
            print(f"\n{name}", flush=True)
            for figure in BENCHMARKS[name](host, crowd, arguments.brief):
                print(figure, flush=True)


main()
