"""Linear SVMs and the svmlight parser beside scikit-learn's, and training from disk.

`--only` takes "fit" or a data set's name, "parse", "large" and "curves".
"""

import tempfile
import warnings
from pathlib import Path

from sklearn.exceptions import ConvergenceWarning

from benchmarks.linear import curves, files, fits
from benchmarks.measure import Run


def main(run: Run) -> None:
    with warnings.catch_warnings(), tempfile.TemporaryDirectory() as folder:
        warnings.simplefilter("ignore", ConvergenceWarning)
        fits.compare(run)
        for name, part in (("parse", files.parse), ("large", files.large), ("curves", curves.draw)):
            if run.wants(name):
                part(run, Path(folder))
