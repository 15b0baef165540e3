import os

import pytest

from harness import program
from harness.host import Host
from harness.served import serve_an_hour
from harness.skips import Unavoidable


def fail_if_skipped_in_ci(report):
    if report.skipped and os.environ.get("CI") == "true":
        report.outcome = "failed"
        report.longrepr = f"CI may not skip this: {report.longrepr}"


@pytest.hookimpl(hookwrapper=True, tryfirst=True)
def pytest_runtest_makereport(call):
    report = (yield).get_result()
    if not (call.excinfo and call.excinfo.errisinstance(Unavoidable)):
        fail_if_skipped_in_ci(report)


@pytest.hookimpl(hookwrapper=True)
def pytest_make_collect_report():
    fail_if_skipped_in_ci((yield).get_result())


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


@pytest.fixture(scope="session")
def served_hour(tmp_path_factory):
    return serve_an_hour(tmp_path_factory.mktemp("served") / "virtprof")
