"""What the estimators make of frames, arrays and labels, and the frames that they give back."""

import numpy as np
import pandas as pd
import polars as pl
import pytest
from scipy.special import expit

from slopewise import SlopewiseError
from slopewise.sklearn import SlopewiseClassifier, SlopewiseRegressor

EXACT = {"penalty": {"strength": 0}, "validation": {"method": "none"}}
RNG = np.random.default_rng(0)
X = pd.DataFrame(
    {"a": RNG.normal(size=120), "city": RNG.choice(["Lyon", "Paris"], 120)}, index=range(500, 620)
)
LINE = 1 + 2 * X["a"] + 3 * (X["city"] == "Paris")
NOISY = LINE + RNG.normal(scale=2, size=120)


def terms(frame, y=LINE, **parameters):
    return list(SlopewiseRegressor(**EXACT, **parameters).fit(frame, y).weights_["term"])


@pytest.mark.parametrize("library", [pd, pl])
def test_a_frames_own_types_are_believed(library):
    codes = np.arange(120) % 3
    frame = library.DataFrame({"store": codes, "grade": (np.arange(120) % 4).astype(str)})

    found = terms(frame)

    assert "store" in found
    assert "grade=1" in found
    assert "store=1" in terms(frame, options={"types": {"store": "category"}})


def test_a_categorical_of_numbers_is_a_category_and_a_target_named_like_a_key_is_a_number():
    frame = pd.DataFrame({"size": pd.Categorical(np.arange(120) % 3 + 0.5)})
    assert "size=1.5" in terms(frame, pd.Series(np.arange(120) % 7, name="store"))


def test_bins_from_pandas_keep_their_labels_and_a_sparse_column_is_a_number():
    bins, sparse = pd.cut(X["a"], [-9, -1, 0, 1]), pd.arrays.SparseArray(X["a"].round())
    found = terms(pd.DataFrame({"band": bins, "count": sparse}))
    assert {"band=(0, 1]", "band=(missing)", "count"} <= set(found)


def test_text_from_a_csv_file_is_read_as_the_service_reads_it():
    frame = pd.DataFrame({"total": [f"${x:,.2f}" for x in 1_000 + 100 * X["a"]]})
    frame.loc[3, "total"] = " "
    frame["rate"] = (X["a"] ** 2).round(1).astype(str).values
    assert {"total", "rate"} <= set(terms(frame))


def test_pandas_polars_and_an_array_of_objects_give_one_model():
    gappy = X.assign(a=X["a"].mask(X["a"] > 1.5), city=X["city"].mask(X["a"] < -1.5))
    tables = gappy, pl.from_pandas(gappy), gappy.to_numpy(), gappy.convert_dtypes()

    first, *others = (SlopewiseRegressor().fit(table, NOISY).predict(table) for table in tables)

    assert all((other == first).all() for other in others)


def test_columns_are_matched_by_name_and_an_absent_one_is_refused():
    fitted = SlopewiseRegressor(**EXACT).fit(X, LINE)

    assert fitted.predict(X[["city", "a"]].assign(note=[[1]] * 120)) == pytest.approx(LINE.values)
    assert fitted.predict([[1.0, "Paris"]]) == pytest.approx([6])
    with pytest.raises(ValueError, match="'city'") as refusal:
        fitted.predict(X[["a"]])
    assert isinstance(refusal.value, SlopewiseError)
    assert refusal.value.code == "missing_columns"


def test_inputs_may_have_the_names_of_the_added_columns():
    frame = X.rename(columns={"a": "target", "city": "weight"})
    fitted = SlopewiseRegressor(**EXACT).fit(frame, LINE.values, sample_weight=1 + X["a"] ** 2)
    assert fitted.predict(frame) == pytest.approx(LINE.values)


@pytest.mark.parametrize(
    "labels", [("10", "9", "1"), ("True", "False"), (True, False), (5, -1), ("2024-01", "2023-12")]
)
def test_labels_come_back_as_they_were_given(labels):
    y = np.array(labels)[pd.qcut(NOISY, len(labels), labels=False)]

    fitted = SlopewiseClassifier(**EXACT).fit(X, y)

    predicted = fitted.predict(X)
    assert predicted.dtype == y.dtype
    assert (predicted == y).mean() > 0.55
    assert (fitted.classes_[fitted.predict_proba(X).argmax(axis=1)] == predicted).all()


@pytest.mark.parametrize("labels", [("EU", "null", "US"), ("a", "a ", "b")])
def test_a_label_that_would_be_lost_is_refused(labels):
    with pytest.raises(ValueError, match=f"{labels[1]!r} would be read as missing"):
        SlopewiseClassifier().fit(X, np.resize(labels, 120))


def test_class_weights_may_be_keyed_by_numpys_numbers():
    y = (NOISY > 2).astype(int)
    plain = SlopewiseClassifier(**EXACT).fit(X, y)
    leaning = SlopewiseClassifier(**EXACT, class_weight={np.int64(1): 9}).fit(X, y)
    assert leaning.predict(X).sum() > plain.predict(X).sum()


def test_weights_and_contributions_are_frames_of_the_callers_library():
    fitted = SlopewiseRegressor(**EXACT).fit(X, LINE)
    weights = fitted.weights_.set_index("term")["weight"]
    parts = fitted.contributions(X)

    assert weights["a"] == pytest.approx(2)
    assert fitted.intercept_ + weights.get("city=Paris", 0) == pytest.approx(4)
    assert list(parts) == ["base", "contribution_a", "contribution_city"]
    pd.testing.assert_series_equal(parts.sum(axis=1), LINE, check_names=False)
    assert isinstance(fitted.contributions(pl.from_pandas(X)), pl.DataFrame)
    assert isinstance(fitted.fit(pl.from_pandas(X), LINE).weights_, pl.DataFrame)


def test_contributions_are_to_the_log_odds_of_the_positive_class():
    fitted = SlopewiseClassifier().fit(X, np.where(NOISY > 4, "gone", "kept"))

    assert fitted.positive_class_ == fitted.classes_[0] == "gone"
    chances = expit(fitted.contributions(X).sum(axis=1)).to_numpy()
    assert chances == pytest.approx(fitted.predict_proba(X)[:, 0])


def test_three_classes_have_a_weight_each():
    weights = SlopewiseClassifier().fit(X, pd.qcut(NOISY, 3, labels=list("xyz"))).weights_
    assert list(weights[weights["term"] == "a"].sort_values("weight")["class"]) == list("xyz")


def test_an_exposure_is_a_column_or_an_array_and_is_never_forgotten():
    years = RNG.uniform(0.5, 3, 120)
    claims = RNG.poisson(years * np.exp(0.5 * X["a"]))
    by_array = SlopewiseRegressor().fit(X, claims, exposure=years)
    by_name = SlopewiseRegressor(exposure_column="years").fit(X.assign(years=years), claims)

    totals = by_name.predict(X.assign(years=years))
    assert by_array.predict(X, exposure=years) == pytest.approx(totals)
    assert by_array.predict(X, exposure=1) == pytest.approx(totals / years)
    with pytest.raises(ValueError, match="fitted with `exposure`"):
        by_array.score(X, claims)
    with pytest.raises(ValueError, match="'years'"):
        by_name.predict(X)
