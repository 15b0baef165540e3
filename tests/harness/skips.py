"""In CI a skipped test fails, since whatever it lacks should have been there. This is the exception."""

import pytest


class Unavoidable(pytest.skip.Exception):
    pass


def skip_even_in_ci(reason):
    """For what a sound machine may be unable to offer, such as a PMU. Never for a tool or a device."""
    __tracebackhide__ = True
    raise Unavoidable(reason)
