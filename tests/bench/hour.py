"""Stretches a real recording into a long one, through the real writer."""

import random
import shlex
import subprocess

from harness import program
from harness.recording import Recording

TABLES = ["cpu", "tenant", "vcpu", "process", "module", "frame", "stack"]
SERIES = ["usage", "budget", "cpu_time", "blame", "placement", "sample", "victim_sample"]
SERIES += ["wait", "wait_bucket", "heavy_wait", "blocked_time", "footprint"]
META = ["sample_hz", "stalls", "knows_blocked", "measures_memory", "states"]
NOT_SUMS = ["low_ns", "high_ns", "wait_max_ns"]
DETAIL_SECONDS = 10


def read_table(path, table):
    return program.run("sql", path, f"SELECT * FROM {table}", "--format", "json").rows


def line(table, row):
    fields = (f"{name}={value}" for name, value in row.items() if value is not None)
    return f"{table} {shlex.join(fields)}\n"


def per_second(row, seconds):
    """The stage repeats a row each second, so a count is rounded up."""
    sums = [name for name in row if name.endswith("_ns") or name in ("count", "switches")]
    sums = [name for name in sums if name not in NOT_SUMS]
    return {**row, **{name: -(-row[name] // seconds) for name in sums if row[name]}}


def generate_hour(host, model, seconds):
    """Each detail period is the model's, but with small culprits drawn anew, as they would be."""
    model_seconds = round(Recording(model).duration_ns / 1e9)
    rows = {
        name: [per_second(r, model_seconds) for r in read_table(model, name)] for name in SERIES
    }
    tenants = {row["name"]: row["id"] for row in read_table(model, "tenant")}
    blame = rows.pop("blame")
    small = [row for row in blame if row["cause"] == "neighbour" and row["culprit"]]
    small = [row for row in small if row["culprit"] != tenants["hog"]]
    small_ids, tenant_ids = set(map(id, small)), list(tenants.values())
    rows["blame"] = [row for row in blame if id(row) not in small_ids]
    fixed = "".join(line(name, row) for name in rows for row in rows[name])

    script, path, chance = host.new_path("script"), host.new_path("data"), random.Random(1)
    with script.open("w") as file:
        meta = {row["key"]: row["value"] for row in read_table(model, "meta")}
        file.writelines(line("meta", {key: meta[key]}) for key in META if key in meta)
        file.writelines(line(name, row) for name in TABLES for row in read_table(model, name))
        for _ in range(seconds // DETAIL_SECONDS):
            file.write(fixed)
            file.writelines(
                line("blame", {**r, "culprit": chance.choice(tenant_ids)}) for r in small
            )
            file.write(f"seconds {DETAIL_SECONDS}\n")
    subprocess.run([program.BUILD / "tests" / "stage", script, path], check=True)
    return path
