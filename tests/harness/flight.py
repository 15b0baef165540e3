"""Stages an incident for the flight recorder, and reads what it has saved."""

import re
import sqlite3
import subprocess
from contextlib import closing
from dataclasses import dataclass

from harness.program import PATIENCE
from harness.recording import Recording


class Freezer:
    """A shell in the container `cron`, which stops a tenant for a while when it is told to."""

    name = "cron"

    def __init__(self, host):
        script = 'while read pid time; do kill -STOP "$pid"; sleep "$time"; kill -CONT "$pid"; echo; done'
        self._shell = host.process(
            ["sh", "-c", script],
            cgroup=f"lxc.payload.{self.name}",
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
        ).process

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._shell.stdin.close()
        self._shell.wait(PATIENCE)

    def freeze(self, tenant, seconds):
        self._shell.stdin.write(f"{tenant.pid} {seconds}\n".encode())
        assert self._shell.stdout.readline() == b"\n"


@dataclass
class Incident:
    recording: Recording
    words: str
    culprit: str
    window: tuple  # the options that show it


def saved_incidents(folder):
    """As the notes of the files give them."""
    pattern = r"(?:^| Also: )(.*?) \((?:culprit ([^;]*); )?seen with (--from \S+ --to [\d.]+)\)"
    incidents = []
    for path in sorted((folder / "saved").glob("*.data")):
        with closing(sqlite3.connect(f"file:{path}?mode=ro", uri=True)) as database:
            [(note,)] = database.execute("SELECT value FROM meta WHERE key = 'note'")
        found = re.findall(pattern, note)
        assert found, note
        incidents += [
            Incident(Recording(path), words, culprit, tuple(window.split()))
            for words, culprit, window in found
        ]
    return incidents
