import signal

import pytest
from hypothesis import settings

settings.register_profile("course", derandomize=True, database=None, deadline=None, max_examples=40)
settings.load_profile("course")
signal.signal(signal.SIGINT, signal.default_int_handler)  # a shell's background job starts with it ignored


def is_in_sample(position, every, start=0):
    return position % every == start


@pytest.hookimpl(wrapper=True)
def pytest_pycollect_makeitem():
    """`@pytest.mark.sample(every=5)` leaves cases 0, 5, 10... of a test quick, and marks the others slow.

    With `start=2` the quick ones are 2, 7, 12... Cases count in the order of `pytest --collect-only -m ""`.
    """
    cases = yield
    if isinstance(cases, list):
        for position, case in enumerate(cases):
            sample = case.get_closest_marker("sample")
            if sample and not is_in_sample(position, **sample.kwargs):
                case.add_marker(pytest.mark.slow)
    return cases


@pytest.fixture(scope="module", autouse=True)
def full_timings():
    """`make test` has the notebooks time each kernel once. The library's tests, in the same run, must not."""
    with pytest.MonkeyPatch.context() as patch:
        patch.delenv("MATLAB_LIB_TIME_ONCE", raising=False)
        yield
