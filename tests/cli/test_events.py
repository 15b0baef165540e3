"""-e and -C refuse what they cannot mean, and the counters view scales what was multiplexed."""

import pytest

from harness.stage import stage


@pytest.mark.parametrize(
    "options, advice",
    [
        (["-e", "page-fualts"], "page-faults"),
        (["-e", "cycles,instrutions:u"], "instructions"),
        (["-e", "LLC-load-miss"], "LLC-load-misses"),
        (["-e", "cycles:z"], "unknown modifier"),
        (["-e", "cycles:u:k"], "unknown modifier"),
        (["-e", "rxyz"], "no such event"),
        (["-e", "cycles,"], "no such event"),
        (["-e", ""], "-e is given an empty value"),
        (["-c", "100"], "-c needs an event"),
        (["-e", ",".join(f"r{number}" for number in range(17))], "from 1 to 16 events"),
        (["-e", "page-faults:G"], "only in the host"),
        *((["-C", cpus], "a list such as") for cpus in ("x", "0,", "0-", "00", "1-0", "0-0-0")),
        (["-C", "0-2000000000"], "a list such as"),
        (["-C", "9999"], "there is no CPU 9999"),
        (["-e", "page-faults", "-c", "0"], "a whole number from 1"),
    ],
)
def test_a_bad_event_is_a_usage_error(virtprof, tmp_path, options, advice):
    result = virtprof("record", "-o", tmp_path / "out.data", "-d", 0.1, *options, status=2)
    assert advice in result.stderr
    assert not list(tmp_path.iterdir())


def test_multiplexed_counts_are_scaled_and_give_instructions_per_cycle(tmp_path):
    recording = stage(
        tmp_path / "staged.data",
        """tenant id=2 name=web key=web kind=vm
        counter tenant=2 event=cycles count=1000 enabled_ns=800ms running_ns=200ms
        counter tenant=2 event=instructions count=3000 enabled_ns=800ms running_ns=400ms
        counter tenant=2 event=instructions:u count=10 enabled_ns=800ms running_ns=800ms
        counter tenant=2 event=cache-misses count=0 enabled_ns=800ms running_ns=0
        seconds 1""",
    )
    columns = "count", "running_fraction", "instructions_per_cycle"
    assert {row["event"]: [row[c] for c in columns] for row in recording.rows("counters")} == {
        "cycles": [4000, 0.25, None],
        "instructions": [6000, 0.5, 1.5],
        "instructions:u": [10, 1, None],
        "cache-misses": [None, 0, None],
    }
