"""The live tests that are marked `everywhere`, on other kernels and cgroup layouts."""

import pytest

pytestmark = [pytest.mark.lab, pytest.mark.extended]


def test_the_live_tests_pass_on_the_labs_kernel(lab):
    lab.run_live_tests()
