import os

import pytest
from _pytest.runner import runtestprotocol

from harness.lab import Lab

SHARED_LAB = pytest.StashKey[Lab]()


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory, pytestconfig):
    if os.geteuid() != 0:
        pytest.skip("making and entering the lab needs root")
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        pytestconfig.stash[SHARED_LAB] = lab
        yield lab


@pytest.fixture(scope="module")
def lab(shared_lab):
    """The lab that runs already, or else one that is booted for these tests."""
    with shared_lab.scene():
        yield shared_lab


@pytest.fixture(autouse=True)
def put_lab_back(request):
    if "lab" not in request.fixturenames:
        yield
        return
    with request.getfixturevalue("lab").scene():
        yield


def revive_lab(item):
    """Whether a machine of the lab was dead. If so, the lab has been booted anew."""
    lab = item.config.stash.get(SHARED_LAB, None)
    dead = lab and lab.find_dead_machine()
    if dead:
        console = lab.reboot()
        item.warn(pytest.PytestWarning(f"{dead} died, so the lab was booted again:\n{console}"))
        # What the module's fixtures had staged went with the old lab.
        item.session._setupstate.teardown_exact(item.session)
        item._initrequest()
    return dead


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_protocol(item, nextitem):
    """A test under which the emulator broke down gets one more run. No other failure does."""
    if "lab" not in item.fixturenames:
        return None
    item.ihook.pytest_runtest_logstart(nodeid=item.nodeid, location=item.location)
    # Naming the session keeps the lab up after the last test, until it has been looked at.
    reports = runtestprotocol(item, log=False, nextitem=nextitem or item.session)
    if any(report.failed for report in reports) and revive_lab(item):
        reports = runtestprotocol(item, log=False, nextitem=nextitem or item.session)
    for report in reports:
        item.ihook.pytest_runtest_logreport(report=report)
    item.ihook.pytest_runtest_logfinish(nodeid=item.nodeid, location=item.location)
    return True
