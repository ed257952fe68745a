import pytest

import cyscan


@pytest.fixture(scope="session")
def bicubic():
    """A rough metric on a random bicubic, where O(1, -1) has slope zero."""
    return cyscan.fit_metric("bicubic", [2, 2], steps=300, points=5000)


@pytest.fixture(scope="session")
def fermat():
    return cyscan.fit_metric("fermat-quintic", [3], model="algebraic", degree=6, points=5000)
