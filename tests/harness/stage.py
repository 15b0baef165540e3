"""Makes a recording from a script, as tests/fixtures/stage.h describes."""

import subprocess

from harness.program import BUILD
from harness.recording import Recording


def stage(path, script):
    path.with_suffix(".script").write_text(script)
    subprocess.run([BUILD / "tests" / "stage", path.with_suffix(".script"), path], check=True)
    return Recording(path)


def word(name):
    """Any bytes, as one word of a script."""
    name = name.encode() if isinstance(name, str) else name
    return "'" + "".join(f"\\{byte:03o}" for byte in name) + "'"
