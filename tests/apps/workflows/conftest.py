import pytest

from tests.support.runs import Runs


@pytest.fixture
def runs(rig):
    return Runs(rig)
