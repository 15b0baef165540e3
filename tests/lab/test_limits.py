"""Advice on a limit that libvirt's guests share is run as it stands."""

import pytest

from harness.recording import Recording

pytestmark = pytest.mark.lab


def findings(lab, *tenants):
    path = lab.new_path("data")
    lab.run(["virtprof", "record", "-o", path, "-F", 0, "-d", 2])
    filters = [word for tenant in tenants for word in ("--tenant", tenant)]
    rows = Recording(lab.fetch(path)).rows("findings", *filters)
    return {(row["tenant"], row["code"]): row for row in rows}


@pytest.mark.variants("default", "cgroup-v1")
def test_two_guests_share_their_slices_limit_and_the_advice_clears_it(lab):
    for guest in lab.web, lab.db:
        guest.start(["spin"])
    lab.undo.append(lambda: lab.run("systemctl set-property --runtime machine.slice CPUQuota="))
    lab.run("systemctl set-property --runtime machine.slice CPUQuota=40%")
    lab.web.limit(0.05)  # This holds it before the slice's limit can.

    found = findings(lab, "web-01", "db-02")
    finding = found["db-02", "shared-quota"]
    assert "cgroup /machine.slice " in finding["finding"] and finding["culprit"] == "db-02"
    assert finding["command"].startswith("systemctl set-property --runtime machine.slice ")
    lab.run(finding["command"] + " && " + found["web-01", "own-quota"]["command"])
    assert not [code for _, code in findings(lab, "web-01", "db-02") if code.endswith("-quota")]
