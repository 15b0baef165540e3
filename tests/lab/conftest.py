import os

import pytest

from harness.lab import Lab


@pytest.fixture(scope="session")
def shared_lab(tmp_path_factory):
    if os.geteuid() != 0:
        pytest.skip("making and entering the lab needs root")
    with Lab(tmp_path_factory.mktemp("lab")) as lab:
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
