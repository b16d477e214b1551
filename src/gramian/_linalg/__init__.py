"""Conjugate gradients, Cholesky factors and matrix products on our own threads."""

from gramian._linalg.laplacian import Bands
from gramian._linalg.mesh_cholesky import Cholesky
from gramian._linalg.laplacian import Laplacian
from gramian._linalg.products import MULTIPLY_ADD_COST
from gramian._linalg.products import RightFactor
from gramian._linalg.gradients import RowSystems
from gramian._linalg.products import add_lower_moments
from gramian._linalg.gradients import conjugate_gradients
from gramian._linalg.mesh_cholesky import factorise
from gramian._linalg.mesh_cholesky import is_mesh
from gramian._linalg.laplacian import multiply
from gramian._linalg.products import product
from gramian._linalg.krylov import recurrence
from gramian._linalg.krylov import solve_shifted
from gramian._linalg.mesh_cholesky import waist
