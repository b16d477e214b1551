"""Why a model gives the decision value that it does."""

from gramian._base import publish
from gramian.inspection._explain import explain
from gramian.inspection._support import top_support
from gramian.inspection._variants import variant_effects

__all__ = ["explain", "top_support", "variant_effects"]
publish(__name__)
