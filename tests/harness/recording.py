"""Reads a recording as a script would: through `virtprof report`."""

import sqlite3
from contextlib import closing

from harness import program


class Recording:
    def __init__(self, path, stderr=""):
        self.path = path
        self.stderr = stderr  # of whatever made it
        self.truth = None
        self._reports = {}

    def report(self, view, *options):
        if (view, options) not in self._reports:
            result = program.run("report", self.path, "--view", view, "--format", "json", *options)
            self._reports[view, options] = result.json
        return self._reports[view, options]

    def rows(self, view, *options, **where):
        rows = self.report(view, *options)["rows"]
        return [row for row in rows if all(row[name] == value for name, value in where.items())]

    def row(self, view, *options, **where):
        rows = self.rows(view, *options, **where)
        assert len(rows) == 1, f"{len(rows)} rows match {where} in {self.rows(view, *options)[:30]}"
        return rows[0]

    def total(self, view, column, *options, **where):
        return sum(row[column] for row in self.rows(view, *options, **where))

    def quality(self, what):
        return self.total("quality", "count", what=what)

    @property
    def duration_ns(self):
        return self.report("tenants")["duration_ns"]

    @property
    def warnings(self):
        return self.report("tenants")["warnings"]

    def share(self, ns):
        """As a fraction of the recording's length."""
        return ns / self.duration_ns

    def window(self):
        """When it began and ended, by time.monotonic_ns()."""
        with closing(sqlite3.connect(f"file:{self.path}?mode=ro", uri=True)) as database:
            [(origin,)] = database.execute("SELECT value FROM meta WHERE key = 'origin_ns'")
            [(end,)] = database.execute("SELECT max(end_ns) FROM interval")
        return origin, origin + end
