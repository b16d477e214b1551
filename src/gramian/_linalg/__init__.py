"""Conjugate gradients, Cholesky factors and matrix products on our own threads."""

from gramian._linalg.gradients import RowSystems, conjugate_gradients
from gramian._linalg.krylov import recurrence, solve_shifted
from gramian._linalg.laplacian import Bands, Laplacian, multiply
from gramian._linalg.mesh_cholesky import Cholesky, factorise, is_mesh, waist
from gramian._linalg.products import MULTIPLY_ADD_COST, RightFactor, add_lower_moments, product
