"""virtprof runs inside a guest whose vCPU the lab's host holds back."""

import json
import re

import pytest
from pytest import approx

from harness.program import VIRTPROF

pytestmark = [pytest.mark.lab, pytest.mark.variants("default")]


def test_a_host_that_is_a_guest_shows_what_its_hypervisor_takes(lab):
    guest, path = lab.web, "/tmp/own-steal.data"
    guest.install([VIRTPROF])
    lab.undo.append(lambda: guest.run(["rm", "-f", path]))
    guest.start(["spin"])
    with lab.scene():
        guest.limit(0.6)
        guest.run(["virtprof", "record", "-o", path, "--without", "bpf", "-F", 0, "-d", 3])

    def report(*options):
        return guest.run(["virtprof", "report", path, *options]).stdout

    rows = json.loads(report("--view", "findings", "--format", "json"))["rows"]
    [finding] = [row for row in rows if row["code"] == "host-steal"]
    assert finding["impact_fraction"] == approx(0.4, abs=0.1)
    assert 30 <= int(re.search(r"hypervisor took (\d+)%", report())[1]) <= 50
