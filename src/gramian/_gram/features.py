"""Explicit features for a kernel of low rank."""

from gramian._gram.encoding import Encoding
from gramian._runtime import Array, Resources


def explicit_features(samples: Encoding, most: int, resources: Resources) -> Array | None:
    return None
