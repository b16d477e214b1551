"""Data frames are read by position, so their columns must not change."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from gramian import GraphMatchingSVM, SegmentSVM, SequenceSVM, StructuredSVM
from tests.saved.models import Threshold

FRAME = pd.DataFrame({"a": [1.0, -1.0, 2.0], "b": [0.0, 1.0, 3.0]})


@pytest.mark.parametrize(
    ("model", "wrap", "y"),
    [
        (SequenceSVM(), lambda frame: [FRAME, frame], [["B-X", "O", "O"]] * 2),
        (SegmentSVM(), lambda frame: [FRAME, frame], [["B-X", "O", "O"]] * 2),
        (GraphMatchingSVM(), lambda frame: [(FRAME, frame)], [np.arange(3)]),
        (StructuredSVM(Threshold()), lambda frame: frame, [1, 0, 1]),
    ],
)
@pytest.mark.parametrize("convert", [pd.DataFrame, pl.from_pandas, pa.table])
def test_reordered_columns_are_refused(model, wrap, y, convert):
    expected = model.fit(wrap(convert(FRAME)), y).score(wrap(FRAME), y)
    assert model.score(wrap(FRAME.to_numpy()), y) == expected
    for method in (model.predict, lambda X: model.score(X, y)):
        with pytest.raises(ValueError, match=r"columns \['b', 'a'\], where \['a', 'b'\]"):
            method(wrap(convert(FRAME[["b", "a"]])))
