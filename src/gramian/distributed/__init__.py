"""Gram matrices and fits on a Dask cluster. They need the extra `dask`."""

from gramian._base import publish
from gramian.distributed._cluster import Cluster as Cluster
from gramian.distributed._cluster import Shard as Shard
from gramian.distributed._cluster import even_homes as even_homes
from gramian.distributed._fit import fit
from gramian.distributed._gram import gram

__all__ = ["fit", "gram"]
publish(__name__)
