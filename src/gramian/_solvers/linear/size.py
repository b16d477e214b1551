"""Refusing a model that cannot fit, before anything of its size is allocated."""

from gramian._runtime import memory_limit

MAX_FEATURES = 2**30

_ALWAYS_FITS = 1 << 26
_ADVICE = "Renumber or hash the features if few of them are in use."


def check_width(width: int) -> None:
    if width > MAX_FEATURES:
        raise MemoryError(
            f"The data has {width:,} features, and the limit of a linear model is "
            f"{MAX_FEATURES:,}, since it keeps a weight for each. {_ADVICE}"
        )


def check_memory(n_machines: int, width: int, *, copies: int, n_rows: int = 0) -> None:
    """Each machine holds so many copies of its weights, and a dual for each of `n_rows`."""
    size = 8 * n_machines * (copies * width + n_rows)
    if size > _ALWAYS_FITS and size > (limit := memory_limit()):
        samples = f" on {n_rows:,} samples" if n_rows else ""
        raise MemoryError(
            f"{n_machines} machine(s) with {width:,} features{samples} need {size / 1e9:,.1f} GB, "
            f"and there are {limit / 1e9:,.1f} GB of memory. {_ADVICE}"
        )
