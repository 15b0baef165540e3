"""The printed advice is run as it stands, against real libvirt and Docker."""

import pytest

from harness.recording import Recording

pytestmark = pytest.mark.lab

TENANTS = {"web-01", "batch"}


def record(lab, cpus="0,1"):
    """In the foreground, since polling for the end would take much of the CPU that is spare."""
    path = lab.new_path("data")
    lab.run(["taskset", "-c", cpus, "virtprof", "record", "-o", path, "-F", 0, "-d", 2])
    return Recording(lab.fetch(path))


def findings(recording, code):
    return {row["tenant"]: row for row in recording.rows("findings", code=code)}


def follow_advice(lab, found):
    assert TENANTS <= set(found)
    lab.run(" && ".join(found[tenant]["command"] for tenant in TENANTS))


def test_the_advice_clears_quota_and_then_pinning(lab):
    lab.web.start(["ports", 10**12])
    lab.web.pin([lab.cpu])
    lab.container("batch", ["spin"], cpus=[lab.cpu], limit=0.2)
    lab.web.limit(0.2)

    limited = findings(record(lab), "own-quota")
    assert limited["web-01"]["command"].startswith("virsh schedinfo web-01 ")
    assert limited["batch"]["command"].startswith("docker update --cpus ")
    follow_advice(lab, limited)

    # Under emulation our own start-up can keep a CPU busy, so it joins the crowded one.
    colliding = record(lab, cpus=lab.cpu)
    assert not findings(colliding, "own-quota")
    assert "behind container batch" in findings(colliding, "noisy-neighbour")["web-01"]["finding"]
    follow_advice(lab, findings(colliding, "pinning"))

    freed = record(lab)
    assert not findings(freed, "pinning")
    assert lab.run("docker inspect -f '{{.HostConfig.CpusetCpus}}' batch").stdout.strip() == "1,0"
    storm = findings(freed, "exit-storm")["web-01"]
    assert "on io exits" in storm["finding"] and "virtio" in storm["advice"]
