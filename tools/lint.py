"""Lints the files named on standard input. C that passed is not checked again until it changes."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

PASSED = Path(os.environ["VIRTPROF_CACHE"]) / "lint"
BPF_FLAGS = [
    "-target",
    "bpf",
    "-mcpu=v3",
    "-D__TARGET_ARCH_x86",
    "-I.",
    "-idirafter/usr/include/x86_64-linux-gnu",
]

# The analyzer of clang 14 does not see what a clean-up attribute frees, so its leak check would
# report every g_autofree; ASan looks for leaks instead. Annex K's functions are not in glibc.
ANALYZER = ",".join(
    [
        "clang-analyzer-*",
        "-clang-analyzer-unix.Malloc",
        "-clang-analyzer-security.insecureAPI.DeprecatedOrUnsafeBufferHandling",
    ]
)


def passes(*command: str) -> bool:
    result = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if result.returncode:
        print(result.stdout + result.stderr, end="", flush=True)
    return result.returncode == 0


def read_flags() -> dict[str, list[str]]:
    """What the preprocessor needs for each file, from both builds."""
    flags = {}
    for build in ("build/checks", "build"):
        for entry in json.loads(Path(build, "compile_commands.json").read_text()):
            words = shlex.split(entry["command"].replace("-isystem ", "-isystem"))
            kept = [word for word in words if word.startswith(("-D", "-I", "-isystem", "-std"))]
            flags[os.path.relpath(entry["file"])] = [
                word.replace("build/checks/gen", "build/gen") for word in kept
            ]
    return flags


def tidy(path: str, flags: list[str]) -> bool:
    checks = [] if path.startswith("tests/") else [f"--checks={ANALYZER}"]
    expanded = subprocess.run(["clang", "-E", "-P", *flags, path], capture_output=True).stdout
    inputs = [expanded.replace(os.getcwdb(), b""), str(checks).encode()]
    inputs += [Path(name).read_bytes() for name in (path, ".clang-tidy")]
    mark = PASSED / hashlib.sha256(b"".join(inputs)).hexdigest()
    if not mark.exists() and passes("clang-tidy", "--quiet", *checks, path, "--", *flags):
        mark.touch()
    return mark.exists()


def is_shell(path: str) -> bool:
    with open(path, "rb") as file:
        first = file.readline(80).rstrip()
    return path.endswith((".sh", ".bash")) or (first.startswith(b"#!") and first.endswith(b"sh"))


def main() -> int:
    paths = [path for path in sys.stdin.read().splitlines() if os.path.isfile(path)]
    paths = [path for path in paths if not path.startswith(("tests/data/", "tests/fuzz/corpus/"))]
    python = [path for path in paths if path.endswith(".py")]
    linters = [
        (["clang-format", "--dry-run", "-Werror"], [p for p in paths if p.endswith((".c", ".h"))]),
        (["shellcheck", "-x"], [path for path in paths if is_shell(path)]),
        (["black", "--check", "-l", "100"], python),
        (["pyflakes3"], python),
    ]
    results = [passes(*command, *files) for command, files in linters if files]

    PASSED.mkdir(parents=True, exist_ok=True)
    flags = read_flags()

    def tidy_source(path: str) -> bool:
        fallback = BPF_FLAGS if path.endswith(".bpf.c") else ["-I.", "-D_GNU_SOURCE"]
        return tidy(path, flags.get(path, fallback))

    with ThreadPoolExecutor(os.cpu_count()) as pool:
        results += pool.map(tidy_source, [path for path in paths if path.endswith(".c")])
    print(f"lint: {len(paths)} files, {'clean' if all(results) else 'FAILED'}")
    return 0 if all(results) else 1


if __name__ == "__main__":
    sys.exit(main())
