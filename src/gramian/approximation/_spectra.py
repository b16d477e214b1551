"""Drawing frequencies from the spectrum of a translation-invariant kernel."""

import numpy as np

from gramian._runtime import Array
from gramian.kernels import Kernel, Normalized, Product, Scaled, Sum, overrides


def peak(kernel: Kernel, n_features: int) -> float:
    """k(x, x), which is the total mass of the spectrum."""
    value = float(kernel.diag(np.zeros((1, n_features)))[0])
    if value < 0:
        raise ValueError(f"The kernel {kernel!r} has no spectrum: k(x, x) is negative.")
    return value


def _own_spectrum(kernel: Kernel) -> object:
    """The kernel's `spectrum`, unless it was inherited by a class that changes the kernel."""
    for owner in (kernel, *type(kernel).__mro__):
        if "spectrum" in vars(owner):
            return getattr(kernel, "spectrum", None)
        if "gram" in vars(owner):
            break
    return None


def draw(kernel: Kernel, size: int, n_features: int, rng: np.random.RandomState) -> Array:
    """Rows w for which k(x, y) = k(x, x) E cos⟨w, x − y⟩."""
    if callable(spectrum := _own_spectrum(kernel)):
        draws = np.asarray(spectrum(size, n_features, rng))
        if draws.shape != (size, n_features) or draws.dtype.kind not in "iuf":
            raise ValueError(
                f"The spectrum of {kernel!r} must return real numbers of shape "
                f"{(size, n_features)}. Got {draws.dtype} of shape {draws.shape}."
            )
        if not np.isfinite(draws).all():
            raise ValueError(f"The spectrum of {kernel!r} gave NaN or infinite frequencies.")
        return draws.astype(np.float64)
    if not isinstance(kernel, Scaled | Normalized | Sum | Product) or overrides(kernel, "gram"):
        raise ValueError(
            "Random Fourier features need a translation-invariant kernel with a spectrum, and "
            f"{kernel!r} has none. Give it one, as in Stationary(profile, spectrum=...), or use "
            "Nystroem or PivotedCholesky, which take any kernel."
        )
    if isinstance(kernel, Scaled | Normalized):
        return draw(kernel.kernel, size, n_features, rng)
    parts = [part for _, part in kernel.named_parts()]
    draws = np.array([draw(part, size, n_features, rng) for part in parts])
    if isinstance(kernel, Product):
        # Multiplying kernels convolves their spectra, and adding them mixes the spectra.
        return draws.sum(axis=0)
    masses = np.array([peak(part, n_features) for part in parts])
    chosen = rng.choice(len(parts), size, p=masses / masses.sum() if masses.any() else None)
    return draws[chosen, np.arange(size)]


def _is_radial(kernel: Kernel, frequencies: Array) -> bool:
    """Compare the kernel along several directions, at the lengths over which it decays."""
    n_features = frequencies.shape[1]
    directions = np.zeros((4, n_features))
    directions[0, 0] = directions[1, -1] = 1
    directions[2:] = np.sin(np.outer([1.0, 2.0], np.arange(1, n_features + 1)))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    unit = 1 / (np.median(np.abs(frequencies)) or 1.0)
    lengths = unit * np.array([0.1 / np.sqrt(n_features), 0.1, 0.5, 1.3])
    probes = (lengths[:, None, None] * directions).reshape(-1, n_features)
    values = kernel(probes, np.zeros((1, n_features))).reshape(len(lengths), -1)
    return bool(np.ptp(values, axis=1).max() <= 1e-7 * np.abs(values).max())


def orthogonalise(kernel: Kernel, frequencies: Array, rng: np.random.RandomState) -> Array:
    """Keep the lengths, and turn each n_features of them at right angles to one another."""
    if not _is_radial(kernel, frequencies):
        raise ValueError(
            f"orthogonal=True needs a kernel that depends on the Euclidean distance alone, which "
            f"{kernel!r} does not. Set orthogonal=False."
        )
    size, n_features = frequencies.shape
    width = min(size, n_features)
    q, r = np.linalg.qr(rng.standard_normal((-(-size // width), n_features, width)))
    # These signs make the rotations uniformly distributed.
    q *= np.where(np.diagonal(r, axis1=1, axis2=2) < 0, -1, 1)[:, None]
    directions = q.transpose(0, 2, 1).reshape(-1, n_features)[:size]
    return directions * np.linalg.norm(frequencies, axis=1, keepdims=True)
