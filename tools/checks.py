"""Runs unit tests and fuzzers, which have been built: checks.py [--seconds N] [NAME...]"""

import argparse
import os
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

BUILD = Path("build/checks/tests")

# These reach threads, or libraries that trust their input, so no two runs try the same inputs. In
# brief they only replay their seeds.
UNREPEATABLE = {"elf_fuzz", "import_fuzz"}


def fuzzer_arguments(name: str, scratch: str, seconds: int | None) -> list[str]:
    """A brief run is the same each time, so that it passes or fails for a reason."""
    runs = 0 if name in UNREPEATABLE else 2000
    effort = [f"-max_total_time={seconds}"] if seconds else ["-seed=1", f"-runs={runs}"]
    seeds = Path("tests/fuzz/corpus") / name.removesuffix("_fuzz")
    folders = [scratch, *(str(path) for path in (seeds, seeds.with_name(name)) if path.is_dir())]
    return [*effort, "-timeout=30", f"-artifact_prefix={BUILD}/{name}-", *folders]


def passes(name: str, seconds: int | None) -> bool:
    with tempfile.TemporaryDirectory() as scratch:
        arguments = fuzzer_arguments(name, scratch, seconds) if name.endswith("_fuzz") else []
        result = subprocess.run(
            [BUILD / name, *arguments],
            env={**os.environ, "G_SLICE": "always-malloc", "UBSAN_OPTIONS": "print_stacktrace=1"},
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
        )
    lines = result.stdout.decode(errors="replace").splitlines()
    skips = [line for line in lines if "# SKIP" in line]
    if result.returncode or (skips and os.environ.get("CI") == "true"):
        print("\n".join([*lines[-80:], *skips, f"FAILED {name}"]), flush=True)
        return False
    print("\n".join([f"ok {name}", *skips]), flush=True)
    return True


def main() -> int:
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=int)
    parser.add_argument("names", nargs="*")
    options = parser.parse_args()
    sources = [*Path("tests/unit").glob("*_test.c"), *Path("tests/fuzz").glob("*_fuzz.c")]
    names = options.names or sorted(source.stem for source in sources)
    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results = list(pool.map(lambda name: passes(name, options.seconds), names))
    print(f"unit: {results.count(True)} passed, {results.count(False)} failed")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
