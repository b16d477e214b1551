"""Importing what only an extra installs."""

import importlib
from typing import Any


def require(module: str, extra: str) -> Any:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise ImportError(
            f"This part of gramian needs {module}, which could "
            f'not be imported. Install it with: pip install "gramian[{extra}]" (in a clone: '
            f'pip install ".[{extra}]").'
        ) from error
