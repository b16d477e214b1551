"""Saving a streamed fit's progress, so that it can go on after being killed."""

import json
import os
import time
import zipfile
from contextlib import AbstractContextManager, suppress
from pathlib import Path

import numpy as np
from sklearn.base import BaseEstimator

from gramian._runtime import Array
from gramian.io import FilePath
from gramian.linear._source import writing

_FORMAT = "gramian.linear checkpoint 1"
_REMEDY = "Delete it to start afresh, or give another path."
# At most about one part in this many of the time goes on checkpoints.
_THRIFT = 5
# What decides the optimum. The other parameters may change when a fit is resumed.
_DECISIVE = ("loss", "penalty", "l1_ratio", "C", "epsilon", "fit_intercept", "intercept_scaling")


def decisive_parameters(model: BaseEstimator) -> dict[str, object]:
    values = {name: getattr(model, name) for name in _DECISIVE if hasattr(model, name)}
    plain = {name: v if isinstance(v, str) else float(v) for name, v in values.items()}
    weights = getattr(model, "class_weight", None)
    if isinstance(weights, dict):
        weights = sorted([str(label), float(weight)] for label, weight in weights.items())
    return {**plain, "class_weight": weights}


class Checkpoint:
    """An .npz file of duals and weights, with the problem and the data that they belong to."""

    def __init__(self, path: FilePath, parameters: dict[str, object]) -> None:
        self._path = Path(path).expanduser()
        self._partial = self._path.with_name(self._path.name + ".partial")
        self._header: dict[str, object] = {"format": _FORMAT, "parameters": parameters}
        self._due = 0.0
        self.found = self._read(parameters) if self._path.exists() else None
        # Better to fail now than after the first pass.
        with self._writing():
            self._partial.touch()
            self._partial.unlink()

    def _writing(self) -> AbstractContextManager[None]:
        return writing(f"the checkpoint {self._path}", "Any earlier one is intact.")

    def _read(self, parameters: dict[str, object]) -> tuple[object, Array, Array]:
        try:
            with self._path.open("rb") as file, np.lib.npyio.NpzFile(file) as arrays:
                header = json.loads(str(arrays["header"]))
                if header["format"] != _FORMAT:
                    raise ValueError(f"its format is {header['format']!r}")
                found = header["data"], arrays["duals"], arrays["weights"]
        except (ValueError, KeyError, EOFError, zipfile.BadZipFile) as error:
            raise ValueError(
                f"{self._path} is not a checkpoint, or is damaged ({error}). Give another path."
            ) from error
        for name, ours in parameters.items():
            if (theirs := header["parameters"].get(name)) != ours:
                raise ValueError(
                    f"The checkpoint {self._path} is of a fit with {name}={theirs}, but this one "
                    f"has {name}={ours}. {_REMEDY}"
                )
        return found

    def resume(self, fingerprint: list[object]) -> tuple[Array, Array] | None:
        """Learn which data this fit is on, and return the saved duals and weights, if any."""
        self._header["data"] = fingerprint
        found, self.found = self.found, None
        if found is not None and found[0] != fingerprint:
            raise ValueError(f"The checkpoint {self._path} is of a fit on other data. {_REMEDY}")
        return found and found[1:]

    @property
    def due(self) -> bool:
        return time.monotonic() >= self._due

    def write(self, duals: Array, weights: Array) -> None:
        start = time.monotonic()
        try:
            with self._writing():
                with self._partial.open("wb") as file:
                    np.savez(file, header=json.dumps(self._header), duals=duals, weights=weights)
                    file.flush()
                    os.fsync(file.fileno())
                self._partial.replace(self._path)
        finally:
            with suppress(OSError):
                self._partial.unlink()
        self._due = start + _THRIFT * (time.monotonic() - start)
