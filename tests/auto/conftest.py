import pytest

from tests.auto.common import X, fitted


@pytest.fixture(scope="package")
def model():
    return fitted(X)
