"""What `cmake --install` leaves beside the programs."""

import os
import re
import subprocess

import pytest

from harness.program import BUILD, run


@pytest.fixture(scope="module")
def prefix(tmp_path_factory):
    prefix = tmp_path_factory.mktemp("prefix")
    subprocess.run(["cmake", "--install", BUILD, "--prefix", prefix], check=True)
    return prefix


def commands():
    listing = run("--help").stdout.split("\nCommands")[1].split("\n\n")[0]
    return re.findall(r"^  (\w+)", listing, re.MULTILINE)


def test_every_option_is_in_a_man_page_that_groff_takes(prefix):
    helps = {f"virtprof-{name}": ["virtprof", name] for name in commands()}
    helps.update({"virtprof": ["virtprof"], "virtprof-guest": ["virtprof-guest"]})
    assert "virtprof-record" in helps
    for page, (program, *command) in helps.items():
        usage = subprocess.check_output([prefix / "bin" / program, *command, "--help"], text=True)
        groff = ["groff", "-man", "-ww", "-Tascii", "-P-cbou", "-rLL=200n"]
        path = prefix / f"share/man/man1/{page}.1"
        shown = subprocess.run([*groff, path], capture_output=True, text=True, check=True)
        assert shown.stderr == ""
        for option in re.findall(r"^  (?:-\w, )?(--[\w-]+)", usage, re.MULTILINE):
            assert option in shown.stdout, page


@pytest.mark.parametrize(
    "words, offered",
    [
        (["rec"], ["record"]),
        (["record", "--no"], ["--note"]),
        (["record", "--call-graph", ""], ["auto", "fp", "dwarf"]),
        (["report", "--view", "st"], ["steal", "stalls", "storage"]),
        (["report", "--view", "=", "vc"], ["vcpus"]),
        (["report", "--format", "="], ["text", "json", "csv"]),
        (["export", "--format", "p"], ["pprof"]),
        (["diff", "--view", "f"], ["functions", "findings"]),
        (["record", "--guest-memory", "--no"], ["--note"]),
        (["help", "sy"], ["symbolize"]),
        (["report", "slo"], []),
        (["record", "--", "ls", "--no"], []),
        (["nonsense", "--"], []),
    ],
)
def test_bash_completes(prefix, words, offered):
    script = """source "$0"; COMP_WORDS=(virtprof "$@") COMP_CWORD=$#
        _virtprof virtprof; echo "${COMPREPLY[@]}" """
    completion = prefix / "share/bash-completion/completions/virtprof"
    environment = {"PATH": f"{prefix}/bin:{os.defpath}"}
    output = subprocess.check_output(["bash", "-c", script, completion, *words], env=environment)
    assert output.decode().split() == offered
