"""Runs the built virtprof."""

import json
import subprocess
import time
from pathlib import Path

CHECKOUT = Path(__file__).resolve().parents[2]
BUILD = CHECKOUT / "build"
VIRTPROF = BUILD / "virtprof"
WORKLOADS = BUILD / "workloads"
DATA = CHECKOUT / "tests" / "data"

PATIENCE = 180  # seconds: only there so that a hang ends
CAPPED = ["prlimit", f"--data={2**30}", "--cpu=20"]  # for input that must be refused cheaply


class Result:
    def __init__(self, completed):
        self.status = completed.returncode
        self.raw = completed.stdout
        self.stdout = completed.stdout.decode(errors="replace")
        self.stderr = completed.stderr.decode(errors="replace")

    @property
    def json(self):
        return json.loads(self.raw)

    @property
    def rows(self):
        return self.json["rows"]


def words(arguments):
    return [word if isinstance(word, bytes) else str(word) for word in arguments]


def run(*arguments, status=0, prefix=(), **options):
    """Runs `PREFIX virtprof ARGUMENTS` and checks its exit status, unless that is None."""
    if "input" not in options:
        options.setdefault("stdin", subprocess.DEVNULL)
    options.setdefault("timeout", PATIENCE)
    command = words([*prefix, VIRTPROF, *arguments])
    result = Result(subprocess.run(command, capture_output=True, **options))
    assert status in (None, result.status), f"{command} gave {result.status}:\n{result.stderr}"
    return result


def wait_for(condition, what, patience=PATIENCE, pause=0.02):
    """Gives the first true value of condition()."""
    deadline = time.monotonic() + patience
    while not (value := condition()):
        assert time.monotonic() < deadline, f"gave up waiting for {what}"
        time.sleep(pause)
    return value
