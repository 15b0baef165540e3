import pytest

from harness import program
from harness.host import Host


@pytest.fixture
def virtprof():
    return program.run


@pytest.fixture
def host(tmp_path):
    with Host(tmp_path) as host:
        yield host


@pytest.fixture(scope="module")
def module_host(tmp_path_factory):
    """For a recording that several tests share. Stop its tenants once it is made."""
    with Host(tmp_path_factory.mktemp("host")) as host:
        yield host
