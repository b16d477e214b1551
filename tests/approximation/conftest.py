import pytest

from gramian._solvers.lowrank import Basis


@pytest.fixture
def iterative(monkeypatch):
    """Make passes over the data look free, since small problems would be solved directly."""
    monkeypatch.setattr(Basis, "pass_cost", lambda basis, rows, n_outputs: 1e-9)
