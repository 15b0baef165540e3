"""What every command has in common."""

import re

import pytest

# The commands that scripts may rely on.
COMMANDS = "list which record report top diff sql export import symbolize serve doctor".split()


@pytest.mark.parametrize("command", COMMANDS)
def test_each_command_is_listed_and_has_help_with_an_example(virtprof, command):
    assert re.search(rf"^  {command} ", virtprof("--help").stdout, re.M)
    text = virtprof(command, "--help").stdout
    assert f"virtprof {command}" in text.partition("Example:")[2]
    assert virtprof("help", command).stdout == text
    assert "--bogus" in virtprof(command, "--bogus", status=2).stderr


def test_the_version_is_one_line(virtprof):
    assert re.fullmatch(r"virtprof \d+\.\d+\.\d+\n", virtprof("--version").stdout)


@pytest.mark.parametrize(
    "arguments, cause",
    [
        (["reprot"], "did you mean report"),
        (["-d", "3", "record"], "comes before"),
        (["-d", "soon"], "soon"),
        (["record", "-d", "-1"], "-d takes"),
        (["record", "-d", "nan"], "-d takes"),
        (["record", "-F1000000"], "0 to 10000"),
        (["record", "--call-graph", "lbr"], "fp or dwarf"),
        (["record", "--without", "bfp"], "bpf"),
        (["import", "a.txt", "--guest-memory"], "only while samples are taken"),
        (["\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_bad_usage_names_its_cause_and_makes_no_file(virtprof, tmp_path, arguments, cause):
    assert cause in virtprof(*arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


def test_output_that_cannot_be_written_is_a_failure(virtprof):
    result = virtprof("--version", prefix=["sh", "-c", 'exec "$@" >/dev/full', "sh"], status=1)
    assert "No space left" in result.stderr
