"""A single freeze, as `serve` tells of it. `./dev bench freeze` does the same on a full host."""

import time

import pytest
from harness.flight import Freezer, saved_incidents
from harness.program import wait_for
from harness.server import Server

pytestmark = pytest.mark.slow

FREEZE_SECONDS = 0.2


def test_one_freeze_is_saved_with_its_culprit_though_serve_ends_just_after(host):
    folder = host.new_path("flight")
    vm = host.vm("web-01", cpus=[host.cpu])
    with Freezer(host) as cron:
        server = Server(host, "--dir", folder, "--interval", 0.5)
        server.metrics_after(1)
        before = time.monotonic()
        cron.freeze(vm, FREEZE_SECONDS)
        most_seconds = time.monotonic() - before
        ended = 'virtprof_stall_duration_seconds_count{tenant="web-01",cause="paused"}'
        metrics = wait_for(lambda: ended in (now := server.metrics()) and now, "it", pause=0.2)
        server.stop()

    [incident] = [each for each in saved_incidents(folder) if each.culprit == cron.name]
    assert incident.recording.rows("findings", *incident.window, tenant="web-01", culprit=cron.name)
    stall = incident.recording.row("stalls", tenant="web-01", role="vcpu", cause="paused")
    assert stall["culprit"] == cron.name
    assert FREEZE_SECONDS / 2 <= stall["duration_ns"] / 1e9 <= most_seconds
    longest = 'virtprof_longest_stall_seconds{tenant="web-01",cause="paused",culprit="cron"}'
    assert metrics[longest] >= stall["duration_ns"] / 1e9
