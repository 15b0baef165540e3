"""Real programs without frame pointers, and libdw's word on their stacks."""

import random
from collections import Counter
from pathlib import Path

from harness import programs
from harness.program import CHECKOUT, run
from harness.programs import tool
from harness.recording import Recording

CUT = "[truncated]"

PYTHON = """import json, re, decimal, argparse
for i in range(30):
    text = json.dumps([{"n": n, "s": str(n) * 3} for n in range(2000)])
    sorted(json.loads(text), key=lambda row: re.sub("1+", "x", row["s"]))
"""
NODE = """let rows = [];
for (let i = 0; i < 30; i++) {
    rows = JSON.parse(JSON.stringify(Array.from({length: 5000}, (_, n) => ({n, s: `${n * i}`}))));
    rows.sort((a, b) => a.s.localeCompare(b.s));
}
"""
SQLITE = """CREATE TABLE t AS WITH RECURSIVE n(i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n LIMIT 100000)
SELECT i, hex(randomblob(12)) AS s FROM n; CREATE INDEX by_s ON t(s);
SELECT count(*) FROM t AS a JOIN t AS b USING (s) GROUP BY substr(s, 1, 1);"""


def real_programs(folder):
    """A command for each, which takes some tenths of a second."""
    text = folder / "words"
    text.write_text(" ".join(map(str, random.Random(1).choices(range(5000), k=200_000))))
    source = CHECKOUT / "tests/workloads/tinyvm.c"
    return {
        "gcc": ["gcc", "-O2", "-D_GNU_SOURCE", "-c", source, "-o", folder / "compiled.o"],
        "python": ["/usr/bin/python3", "-c", PYTHON],
        "sqlite": ["sqlite3", ":memory:", SQLITE],
        "xz": ["xz", "-kf", text],
        "node": ["node", "-e", NODE],
    }


def user_stacks(recording):
    """Counts the samples of each process's name and user stack. A frame is FILE+OFFSET, "?" outside
    any file, or CUT; the innermost comes first."""
    links = programs.query(
        recording,
        """SELECT stack.id, caller, CASE WHEN space != 'host-user' THEN NULL
            WHEN function = ? THEN function ELSE coalesce(name || '+' || file_offset, '?') END
        FROM stack JOIN frame ON frame.id = frame LEFT JOIN module ON module.id = module
        ORDER BY stack.id""",
        CUT,
    )
    frames = {None: ()}
    for stack, caller, frame in links:
        frames[stack] = ((frame,) if frame else ()) + frames[caller]
    sql = "SELECT name, stack, sum(count) AS n FROM sample JOIN process ON process.id = process GROUP BY 1, 2"
    stacks = Counter()
    for row in run("sql", recording.path, sql, "--format", "json").rows:
        stacks[row["name"], frames[row["stack"]]] += row["n"]
    return Counter({key: count for key, count in stacks.items() if key[1]})


def compare_with_libdw(host, command, hz):
    """Has perf copy the command's stacks. Gives those that libdw unwinds whole without guessing
    the first caller, and those of them that an import lacks."""
    data, oracle = host.new_path("perf"), host.new_path("build") / "libdw_stacks"
    source = (Path(__file__).parents[1] / "tools/libdw_stacks.c").read_text()
    programs.compile_to(oracle, source, "-D_GNU_SOURCE", "-ldw", "-lelf")
    perf = ["perf", "record", "-q", "-N", "-e", "cpu-clock", "-F", hz, "-m", "16M", "-o", data]
    tool(*perf, "--call-graph", "dwarf,32768", "--", *command)

    lines = (line.split() for line in tool(oracle, data).splitlines())
    theirs = Counter(tuple(line[1:]) for line in lines if line[0] == "whole")
    imported = Recording(host.new_path("data"))
    run("import", data, "-o", imported.path)
    data.unlink()
    ours = Counter()
    for (_, stack), count in user_stacks(imported).items():
        ours[stack] += count
    return theirs, theirs - ours
