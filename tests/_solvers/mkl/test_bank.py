import numpy as np
import pytest
from numpy.testing import assert_allclose

from gramian._runtime import SERIAL
from gramian._solvers.mkl import Bank, Mixture
from gramian.kernels import RBF, Laplacian, Linear
from tests.catalogue import VECTORS

KERNELS, WEIGHTS = [RBF(0.5), Linear(), Laplacian(0.2)], np.array([0.3, 0.0, 2.0])


@pytest.mark.parametrize("ids", [None, np.arange(5, 50, 2)], ids=["all", "some"])
def test_both_operators_of_a_bank_are_its_weighted_sum(ids, rng):
    bank = Bank([kernel.encode_samples(VECTORS, SERIAL) for kernel in KERNELS], 1e6, SERIAL)
    X = VECTORS if ids is None else VECTORS[ids]
    K = sum(weight * kernel(X) for weight, kernel in zip(WEIGHTS, KERNELS, strict=True))
    some, rows, weights = np.array([7, 2, 7, 11]), np.array([0, 3, 9]), rng.normal(size=4)
    mixture, held = Mixture(bank, WEIGHTS, ids), bank.held_sum(WEIGHTS, ids)
    for operator in (mixture, held):
        operator.block(some, block := np.empty((4, 4)))
        assert_allclose(block, K[np.ix_(some, some)])
        assert_allclose(operator.diag(), K.diagonal())
        assert_allclose(operator.product(some, weights), weights @ K[some])
        assert_allclose(operator.product(some, weights, rows), weights @ K[np.ix_(some, rows)])
        assert len(operator) == len(K)
    assert 0 < mixture.spread == held.spread < K.max()
