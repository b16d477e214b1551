"""Tables as users hold them."""

import datetime as dt
import io
from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
import scipy.sparse as sp
from numpy.testing import assert_allclose, assert_array_equal
from sklearn.metrics import r2_score

from gramian import AutoKernelClassifier
from tests.auto.common import X_TEST, Y_TEST, X, fitted, flats


def test_learns_a_raw_table_and_names_the_columns_that_matter():
    model = fitted(*flats(250))
    assert model.score(X_TEST, Y_TEST) > 0.96
    shares = model.feature_importances_
    assert list(dict(shares)) == list(X.columns)
    assert shares["area"] == shares[0] > shares["town"] > shares["sold"] > 5 * shares["junk"]
    assert shares["country"] == shares["id"] == 0
    assert shares.sum() == pytest.approx(1)


def objects(frame):
    return frame.astype(object).where(frame.notna(), None)


CONTAINERS = {
    "polars": pl.from_pandas,
    "polars dates and categories": lambda frame: pl.from_pandas(frame).cast(
        {"sold": pl.Date, "town": pl.Categorical}
    ),
    "arrow": pa.Table.from_pandas,
    "record batch": lambda frame: pa.RecordBatch.from_pandas(frame.astype({"town": "category"})),
    "nullable": lambda frame: frame.convert_dtypes(),
    "pandas on arrow": lambda frame: frame.convert_dtypes(dtype_backend="pyarrow"),
    "categories and zones": lambda frame: frame.astype({"town": "category"}).assign(
        sold=frame["sold"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    ),
    "objects": objects,
    "periods": lambda frame: frame.assign(sold=frame["sold"].dt.to_period("D")),
    "dates as text": lambda frame: pd.read_csv(io.StringIO(frame.to_csv(index=False))),
}


@pytest.mark.parametrize("name", CONTAINERS)
def test_every_container_gives_the_same_model(model, name):
    convert, expected = CONTAINERS[name], model.predict(X_TEST)
    assert_allclose(model.predict(convert(X_TEST[X.columns[::-1]])), expected, atol=1e-9)
    assert_allclose(fitted(convert(X)).predict(X_TEST), expected, atol=1e-6)


def test_tables_without_names(model, rng):
    plain = fitted(X.to_numpy())
    for rows in (X_TEST.to_numpy(), objects(X_TEST).to_numpy().tolist()):
        assert_array_equal(plain.predict(rows), model.predict(X_TEST))
    assert plain.feature_importances_["x0"] == model.feature_importances_["area"]

    numbers = rng.normal(size=(60, 3)) * (rng.random((60, 3)) < 0.7)
    model = fitted(pd.DataFrame(numbers, columns=[5, 3, 1]))
    expected = model.predict(pd.DataFrame(numbers[:, ::-1], columns=[1, 3, 5]))
    for table in (numbers, sp.csr_array(numbers), numbers.astype(str)):
        assert_array_equal(model.predict(table), expected)
    masked = np.ma.masked_equal(numbers, 0)
    assert_array_equal(model.predict(masked), model.predict(masked.filled(np.nan)))


@pytest.mark.parametrize(
    "convert",
    [
        lambda n: Decimal(n) / 10,
        lambda n: dt.timedelta(hours=n),
        lambda n: dt.time(n // 3, n % 3),
        lambda n: dt.date(1000 + 100 * n, 1, 1),
        lambda n: "?" if n == 7 else f"{n}.5",
        str,
        lambda n: b"%d.5" % n,
        lambda n: f"${n * 37.5:,.2f}",
        lambda n: f"{n}%",
        lambda n: np.inf if n == 59 else n * 1e200,
        lambda n: 1e9 + n * 1e-3,
    ],
)
def test_other_kinds_of_number_keep_their_order(convert):
    rows, y = [[convert(n)] for n in range(60)], np.sin(np.arange(60) / 10)
    assert r2_score(y[::4], fitted(rows[1::2], y[1::2]).predict(rows[::4])) > 0.95


def test_numbers_among_many_words_are_still_numbers():
    rows, y = [[f"lost {n}" if n < 8 else n / 2] for n in range(80)], np.sin(np.arange(80) / 10)
    assert fitted(rows, y).score([[n / 2 + 0.1] for n in range(10, 80)], y[10:]) > 0.95


@pytest.mark.parametrize("spelling", ["{},5", "3/{}/2024", "{}.03.2024", "9:{:02}"])
def test_text_in_a_local_style_is_pointed_out(spelling):
    with pytest.warns(UserWarning, match="Column 0 .* read as categories"):
        fitted([[spelling.format(n)] for n in range(1, 21)], np.arange(20.0))


def test_codes_are_the_same_as_text_and_as_numbers():
    codes = np.arange(40)[:, None] % 4
    model = fitted(codes.astype(str).tolist(), codes[:, 0] % 2)
    assert_allclose(model.predict(1.0 * codes), codes[:, 0] % 2, atol=0.01)


def test_what_is_first_seen_at_prediction(model):
    row = X_TEST[:1]

    def predicted(**changes):
        return model.predict(row.assign(**changes))[0]

    gaps = [predicted(area=gap) for gap in (None, np.nan, pd.NA, pd.NaT, "")]
    assert gaps == [predicted(area=np.quantile(X["area"], 0.5, method="inverted_cdf"))] * 5
    assert predicted(area=1e300) == predicted(area=np.inf) == predicted(area=X["area"].max())
    assert predicted(town="Paris") == predicted(town=7)
    assert predicted(town="Bergen") - 0.3 < predicted(town="Paris") < predicted(town="Oslo")
    assert np.isfinite(model.predict(pd.DataFrame({name: [None] for name in X})))
    assert predicted() == pytest.approx(model.predict(X_TEST)[0], rel=1e-12)


def test_a_column_of_nothing_but_new_categories_is_pointed_out(model):
    with pytest.warns(UserWarning, match="column 'town'.*letter case"):
        model.predict(X_TEST.assign(town=X_TEST["town"].str.upper()))


def test_being_missing_can_be_the_signal(rng):
    x, y = rng.normal(size=(120, 2)), np.arange(120) % 2
    x[y == 1, 0] = np.nan
    assert AutoKernelClassifier().fit(x[:60], y[:60]).score(x[60:], y[60:]) == 1


def test_many_categories_help_and_do_not_leak(rng):
    shop, other = rng.integers(0, 80, (2, 900))
    y = rng.normal(size=80)[shop] + 0.3 * rng.normal(size=900)
    frame = pd.DataFrame({"shop": shop.astype(str), "other": pd.Categorical(other)})
    model = fitted(frame[:400], y[:400])
    assert model.score(frame[400:], y[400:]) > 0.75
    assert model.feature_importances_["other"] < 0.05


def test_few_of_many_columns_matter(rng):
    x = rng.normal(size=(400, 300))
    y = x[:, 17] + np.abs(x[:, 200]) * 2
    model = fitted(x[:120], y[:120])
    assert model.score(x[120:], y[120:]) > 0.8
    assert set(np.argsort(model.feature_importances_)[-2:]) == {17, 200}


def test_nothing_to_learn_from():
    constant = pd.DataFrame({"a": [1.0] * 10, "b": None, "c": list("abcdefghij")})
    model = fitted(constant, np.arange(10.0))
    assert_allclose(model.predict(constant), 4.5)
    assert not model.feature_importances_.any()
    assert_array_equal(fitted(X, np.full(60, 0.1)).predict(X_TEST), 0.1)
    assert_array_equal(fitted(X[:1], [3.0]).predict(X_TEST), 3.0)
    chances = (
        AutoKernelClassifier().fit(np.ones((100, 2)), np.arange(100) < 20).predict_proba([[1, 1]])
    )
    assert_allclose(chances, [[0.8, 0.2]], atol=0.02)


@pytest.mark.parametrize(
    ("table", "error", "message"),
    [
        (X_TEST.drop(columns="town"), ValueError, "lacks.*town"),
        (X_TEST.assign(area="large"), ValueError, "'area' held numbers.*'large' in row 0"),
        (X_TEST.assign(sold=3.5), ValueError, "'sold' held dates"),
        (X_TEST.assign(town=[["a"]] * 100), TypeError, "column 'town'"),
        (X_TEST[:0], ValueError, "0 sample"),
        ([[1, 2], [3]], ValueError, "same length"),
        (X_TEST.to_dict("records"), ValueError, "records"),
        (X_TEST.to_records(), ValueError, "records"),
        ([1, 2, 3], ValueError, "Reshape"),
    ],
)
def test_bad_tables(model, table, error, message):
    with pytest.raises(error, match=message):
        model.predict(table)


def test_a_table_too_large_to_make_dense_is_refused(limit_memory):
    limit_memory(1e9)
    with pytest.raises(MemoryError, match="LinearSVR"):
        fitted(sp.csr_array((60, 10**6)))
