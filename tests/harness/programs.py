"""Builds small programs in the ways that distributions ship them, and reads their stacks back."""

import lzma
import re
import sqlite3
import subprocess
from collections import Counter
from contextlib import closing
from pathlib import Path

SPIN = 'for (;;) __asm__ volatile("pause")'


def spinner(function):
    return f"""
        __attribute__((noinline)) void {function}(void) {{ {SPIN}; }}
        int main(void) {{ {function}(); }}
    """


def tool(*command):
    words = [str(word) for word in command]
    return subprocess.run(words, check=True, stdout=subprocess.PIPE, text=True).stdout


def compile_to(path, source, *options, compiler="gcc"):
    language = "c++" if compiler.endswith("++") else "c"
    path.parent.mkdir(parents=True, exist_ok=True)
    text = path.with_name(f"{path.name}.source")
    text.write_text(source)
    tool(compiler, "-O1", "-x", language, text, "-x", "none", "-o", path, *options)
    return path


def libraries_of(program):
    """As the files of a container."""
    return {path: Path(path) for path in re.findall(r"(/\S+) \(0x", tool("ldd", program))}


def build_id(program):
    return re.search(r"Build ID: (\w+)", tool("readelf", "-n", program))[1]


def path_by_build_id(program, folder="/usr/lib/debug"):
    text = build_id(program)
    return f"{folder}/.build-id/{text[:2]}/{text[2:]}.debug"


def split_debug_file(program, *options):
    """Strips the program, and links it to the debug file that this returns."""
    debug = program.with_name(f"{program.name}.debug")
    tool("objcopy", "--only-keep-debug", *options, program, debug)
    tool("objcopy", "--strip-all", f"--add-gnu-debuglink={debug}", program)
    return debug


def embed_debug_data(program, data):
    """Adds MiniDebugInfo, as Fedora does."""
    packed = program.with_name(f"{program.name}.xz")
    packed.write_bytes(lzma.compress(data, preset=0))
    tool("objcopy", "-R", ".gnu_debuglink", "--add-section", f".gnu_debugdata={packed}", program)


def query(recording, sql, *parameters):
    with closing(sqlite3.connect(f"file:{recording.path}?mode=ro", uri=True)) as database:
        return database.execute(sql, parameters).fetchall()


def stacks(virtprof, recording, *filters):
    """Counts the samples of each stack, a tuple of names from the outermost on."""
    path = Path(f"{recording.path}.folded")
    path.unlink(missing_ok=True)
    virtprof("export", recording.path, "--format", "folded", "-o", path, *filters)
    lines = (line.rsplit(" ", 1) for line in path.read_text().splitlines())
    return Counter({tuple(stack.split(";")): int(count) for stack, count in lines})
