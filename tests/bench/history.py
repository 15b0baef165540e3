"""How far back the folder of `serve` reaches with the default cap, and how quickly it is read."""

import re
import resource
import subprocess
import time

from bench.measure import MIB, Figure
from harness.program import run
from harness.served import busy_serve, check_busy_folder, select
from harness.server import folder_bytes

CAP_MIB, DAY_S = 1024, 86400


def report_cpu_seconds(*arguments):
    def spent():
        return sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])

    before = spent()
    run("report", *arguments)
    return spent() - before


def measure(folder, tenants, seconds):
    command, most_bytes = busy_serve(folder, CAP_MIB, tenants, seconds), 0
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as server:
        while server.poll() is None:
            most_bytes = max(most_bytes, folder_bytes(folder))
            time.sleep(0.1)
        days = re.findall(r"about ([\d.]+) days", server.stdout.read())[-1]
    assert server.returncode == 0
    host = f"{tenants} tenants"
    yield Figure(f"{host}: days kept, with exact totals", check_busy_folder(folder) / DAY_S)
    yield Figure(f"{host}: days that it says it will keep", float(days))
    yield Figure(f"{host}: the most that the folder held", most_bytes / MIB, "MiB", CAP_MIB)
    steps = "SELECT end_ns - start_ns FROM interval WHERE start_ns <= {}e9 ORDER BY start_ns DESC"
    [(step_ns,)] = select(folder, steps.format(max(seconds - DAY_S - 300, 0)) + " LIMIT 1")
    yield Figure(f"{host}: a step of a day ago", step_ns / 60e9, "min")
    [(listed, whole)] = select(
        folder,
        "SELECT count(*), sum(EXISTS (SELECT * FROM interval AS i WHERE i.end_ns - i.start_ns = 60e9"
        " AND i.start_ns = incident.start_ns - 40e9)) FROM incident",
    )
    yield Figure(f"{host}: incidents that are not listed", seconds // 1800 - listed, most=0)
    yield Figure(f"{host}: of {listed} incidents, those in a step of a minute", whole)
    yield Figure(f"{host}: the summary of all of it", report_cpu_seconds(folder), "s")
    window = "--from", "00:20", "--to", "00:30"
    yield Figure(f"{host}: the summary of ten minutes", report_cpu_seconds(folder, *window), "s")


def retention(host, _, is_brief):
    for tenants, days in (50, 8), (1257, 2):
        yield from measure(host.new_path("dir"), tenants, 1800 if is_brief else days * DAY_S)
