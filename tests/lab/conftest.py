import os

import pytest

from harness.lab import VARIANT, Lab

HAS_FAILED = pytest.StashKey[bool]()


def is_for_this_variant(item):
    if "lab" not in item.fixturenames:
        # Such a test of the lab starts an emulator of its own, and once is enough.
        return VARIANT == "default" or not item.get_closest_marker("lab")
    marker = item.get_closest_marker("variants")
    return not marker or VARIANT in marker.args


def pytest_collection_modifyitems(config, items):
    """The shared lab stays up to the end, so its tests go last, and two labs never run at once."""
    config.hook.pytest_deselected(items=[item for item in items if not is_for_this_variant(item)])
    items[:] = sorted(filter(is_for_this_variant, items), key=lambda i: "lab" in i.fixturenames)


@pytest.hookimpl(hookwrapper=True)
def pytest_runtest_makereport(item):
    if (yield).get_result().failed:
        item.stash[HAS_FAILED] = True


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("making and entering the lab needs root")
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
        yield lab


@pytest.fixture(scope="module")
def lab(shared_lab):
    """The lab that runs already, or else one that is booted for these tests."""
    shared_lab.renew_if_spoilt()
    try:
        with shared_lab.scene():
            yield shared_lab
    finally:
        shared_lab.check(asks=True)


@pytest.fixture(autouse=True)
def put_lab_back(request):
    """A fault in the lab fails this test and the rest of its module. No test is run again."""
    if "lab" not in request.fixturenames:
        yield
        return
    lab = request.getfixturevalue("lab")
    assert not lab.is_spoilt, "the lab broke down under an earlier test of this module"
    try:
        with lab.scene():
            yield
    finally:
        lab.check(asks=HAS_FAILED in request.node.stash)
