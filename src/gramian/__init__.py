"""Fast kernel methods for scikit-learn: any kernel in any estimator."""

from os.path import isdir as _isdir

from lazy_loader import attach_stub as _attach_stub

__version__ = "0.1.0"

# A package loads when it is first used. `__init__.pyi` lists the names, for this and for editors.
__getattr__, __dir__, __all__ = _attach_stub(__name__, __file__)

# The packages are left out, so that `import *` shadows no `io` or `graph` of the user's.
__all__ = [name for name in __all__ if not _isdir(f"{__path__[0]}/{name}")]
