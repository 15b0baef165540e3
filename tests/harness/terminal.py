"""Runs virtprof on a terminal, in a tmux server of its own."""

import os
import re
import shlex
import subprocess

from harness.program import VIRTPROF, wait_for, words


class Terminal:
    def __init__(self, folder, *arguments, environment=()):
        self._tmux = ["tmux", "-u", "-f", "/dev/null", "-S", folder / "tmux"]
        command = shlex.join(words(["env", *environment, VIRTPROF, *arguments]))
        # The shell outlives a Ctrl-C, and shows what state the terminal was left in.
        line = f"trap : INT; {command}; echo status $? $(stty -a | grep -o ' -*echo '); read _"
        self._run("new-session", "-d", "-x", 80, "-y", 24, "sh", "-c", line)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._run("kill-server")

    def _run(self, *arguments):
        environment = {"PATH": os.environ["PATH"], "LANG": "C.UTF-8", "TZ": "UTC"}
        command = words([*self._tmux, *arguments])
        return subprocess.run(command, env=environment, capture_output=True, check=True).stdout

    def text(self, *options):
        return self._run("capture-pane", "-p", *options).decode()

    def press(self, *keys):
        self._run("send-keys", *keys)

    def resize(self, width, height):
        self._run("resize-window", "-x", width, "-y", height)

    def expect(self, pattern):
        """Gives the screen, once it matches."""
        try:
            found = wait_for(lambda: re.search(pattern, self.text(), re.M), pattern, patience=60)
        except AssertionError as error:
            raise AssertionError(f"{error} in:\n{self.text()}") from None
        return found.string
