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


@pytest.mark.parametrize("command", COMMANDS)
def test_no_two_options_share_a_name(virtprof, command):
    listed = re.findall(r"^  (?:(-\w), )?(--[\w-]+)", virtprof(command, "--help").stdout, re.M)
    names = [name for pair in listed for name in pair if name]
    assert "--help" in names and len(set(names)) == len(names)


@pytest.mark.parametrize("command", ["import", "symbolize"])
def test_what_needs_a_running_guest_is_not_offered_for_a_file(virtprof, command):
    offered = re.findall(r"^  (--guest-\w+)", virtprof(command, "--help").stdout, re.M)
    assert offered == ["--guest-ssh", "--guest-root"]


def test_help_is_ascii_and_shows_an_optional_value_as_it_is_typed(virtprof):
    text = virtprof("record", "--help").stdout
    assert text.isascii() and "--guest-memory[=GLOB] " in text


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
        (["record", "--call-graph", "lbr"], "auto, fp or dwarf"),
        (["record", "-p", "web"], "takes PIDs"),
        (["record", "-p", "2147483647"], "there is no process"),
        (["record", "--without", "bfp"], "bpf"),
        (["import", "a.txt", "--guest-memory"], "only while samples are taken"),
        (["import", "a.txt", "--guest-serial", "a=b"], "only while samples are taken"),
        (["record", "-d", "1", "--duration=2"], "--duration is given twice"),
        (["record", "-F1", "-F", "2"], "-F is given twice"),
        (["report", "--victim", "a", "--victim", "b"], "--victim is given twice"),
        (["list", "--format", "csv", "--format", "json"], "--format is given twice"),
        (["import", "a", "--guestkallsyms", "b", "--guestkallsyms", "c"], "given twice"),
        (["report", "--tenants", "a"], "did you mean --tenant?"),
        (["report", "--view"], "--view needs a value"),
        (["list", "--threads=no"], "--threads takes no value"),
        (["report", "--tenant", ""], "--tenant is given an empty value"),
        (["record", "--guest-memory="], "empty value"),
        (["record", "-o", "-"], "cannot go to standard output"),
        (["import", "a.txt", "-o-"], "cannot go to standard output"),
        (["list", "--victim", "a"], "--victim: no such option\nhint: see"),
        (["top", "--from", "3"], "are for a recording"),
        ([__file__], f"virtprof report {__file__}"),
        (["top", "-bx"], "-x: no such option"),
        (["top", "a.data", "-F", "999"], "--frequency is for a live top"),
        (["top", "--guest-memory", "a.data"], "--guest-memory is for a live top"),
        (["\x1b[2J"], r"\x1b[2J"),
    ],
)
def test_bad_usage_names_its_cause_and_makes_no_file(virtprof, tmp_path, arguments, cause):
    assert cause in virtprof(*arguments, status=2, cwd=tmp_path).stderr
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("option", ["--version", "--help"])
def test_output_that_cannot_be_written_is_a_failure(virtprof, option):
    result = virtprof(option, prefix=["sh", "-c", 'exec "$@" >/dev/full', "sh"], status=1)
    assert "No space left" in result.stderr
