"""Finds a kernel's faults in the log of its serial console."""

import re

# A kernel prints its warnings only at loglevel=5 and above, and its banner at 6.
FAULT = re.compile(
    r"Oops|\bBUG\b|\[ cut here \]|WARNING: CPU|Kernel panic|hard LOCKUP"
    r"|detected (expedited )?stall|blocked for more than"
)
BANNER = re.compile(r"\] Linux version ")
SHOWN_BEFORE, SHOWN_AFTER = 5, 60  # lines


class Console:
    def __init__(self, path, boots_due=1):
        self.path = path
        self.boots_due = boots_due  # Any more are faults.
        self._offset = 0

    def _read_new_lines(self):
        with self.path.open("rb") as log:
            log.seek(self._offset)
            text, newline, _ = log.read().rpartition(b"\n")
        self._offset += len(text + newline)
        return text.decode(errors="replace").splitlines()

    def pass_over(self):
        """What it has printed so far will not be judged."""
        self._read_new_lines()
        self.boots_due = 0

    def find_fault(self):
        """Describes the first fault since the last look, or gives None."""
        lines, found = self._read_new_lines(), None
        for number, line in enumerate(lines):
            is_boot = bool(BANNER.search(line))
            if is_boot and self.boots_due:
                self.boots_due -= 1
            elif not found and (is_boot or FAULT.search(line)):
                what = "a reboot that no test asked for" if is_boot else "a fault of the kernel"
                shown = lines[max(number - SHOWN_BEFORE, 0) : number + SHOWN_AFTER]
                found = "\n".join([f"{self.path.name} shows {what}:", *shown])
        return found


def assert_sound(path):
    """For the whole log of one boot."""
    fault = Console(path).find_fault()
    assert not fault, fault
