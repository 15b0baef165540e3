"""Reads what `export --format trace` writes."""

import json
from collections import defaultdict, namedtuple
from decimal import Decimal

from harness import program

Slice = namedtuple("Slice", "name start_ns duration_ns details")


def timeline(path, *filters):
    """The slices of each track, in order, by its group's name and its own."""
    text = program.run("export", path, "--format", "trace", *filters).stdout
    events = json.loads(text, parse_float=Decimal)["traceEvents"]
    groups = {e["pid"]: e["args"]["name"] for e in events if e["name"] == "process_name"}
    names = {(e["pid"], e["tid"]): e["args"]["name"] for e in events if e["name"] == "thread_name"}
    tracks = defaultdict(list)
    for e in sorted((e for e in events if e["ph"] == "X"), key=lambda e: e["ts"]):
        tracks[e["pid"], e["tid"]].append(
            Slice(e["name"], int(e["ts"] * 1000), int(e["dur"] * 1000), e["args"])
        )
    result = {}
    for track, slices in tracks.items():
        for earlier, later in zip(slices, slices[1:]):
            assert earlier.start_ns + earlier.duration_ns <= later.start_ns, (earlier, later)
        result.setdefault((groups[track[0]], names[track]), []).extend(slices)
    return result


def on_cpus(tracks):
    return [each for (group, _), slices in tracks.items() if group == "CPUs" for each in slices]
