"""Reads what each process was sampled in."""

from collections import Counter

from harness import program


def sampled_code(recording, process):
    """Counts the samples of processes of that name, by module and function."""
    query = f"""
        SELECT m.name AS module, f.function, s.count FROM sample s
        JOIN process p ON p.id = s.process JOIN stack ON stack.id = s.stack
        JOIN frame f ON f.id = stack.frame LEFT JOIN module m ON m.id = f.module
        WHERE p.name = '{process}'"""
    counts = Counter()
    for row in program.run("sql", recording.path, query, "--format=json").rows:
        counts[row["module"], row["function"]] += row["count"]
    return counts
