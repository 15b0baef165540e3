"""What `serve` and its files do without collecting anything."""

import socket
import subprocess

import pytest
from harness.program import DATA


def test_the_alerts_fire_when_they_should():
    result = subprocess.run(
        ["promtool", "test", "rules", DATA / "alerts_test.yml"], capture_output=True, text=True
    )
    assert result.returncode == 0, result.stdout + result.stderr


@pytest.mark.parametrize(
    "options, cause",
    [
        (["--listen", "9762"], "no address"),
        (["--listen", "127.0.0.1:65536"], "no address"),
        (["--listen", "::1:9762"], "no address"),
        (["--max-size", "1"], "at least"),
        (["--interval", "1h"], "--interval"),
        (["now"], "only options"),
    ],
)
def test_bad_usage(virtprof, options, cause):
    assert cause in virtprof("serve", *options, status=2).stderr


def test_a_port_in_use_is_named_and_nothing_is_touched(virtprof, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        address = f"127.0.0.1:{taken.getsockname()[1]}"
        result = virtprof("serve", "--listen", address, "--dir", tmp_path, status=1)
    assert f"cannot listen on {address}" in result.stderr
    assert not list(tmp_path.iterdir())
