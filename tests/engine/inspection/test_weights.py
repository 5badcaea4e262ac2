import numpy as np
import pytest
from scipy import stats

from slopewise.engine.inspection.weights import Listing
from slopewise.engine.model import Importance, Inference
from tests.engine.frames import frame_of
from tests.engine.prediction.built import CITY, group_of, model_of


def listed(model):
    listing = Listing(model)
    return {weight.term: weight.weight for weight in [listing.intercept, *listing.page()]}


def test_a_centre_folds_into_the_intercept():
    model = model_of(group_of([2], slope="area", center=10), base=[21])
    assert listed(model) == {"intercept": 1, "area": 2}


def test_a_reference_level_is_not_listed():
    model = model_of(group_of([0, 3, 4], CITY, reference=[0]))
    assert listed(model) == {"intercept": 0, "city=New York": 3, "city=Paris": 4}


@pytest.mark.parametrize(
    "indicators",
    [[], [group_of([1, 2, 3], CITY)], [group_of([0, 2, 3], CITY, reference=[0])]],
    ids=["none", "all", "reference"],
)
def test_slopes_per_category_list_terms_that_add_up_to_the_score(indicators):
    model = model_of(group_of([5, 0, 7], CITY, slope="area", center=10), *indicators, base=[9])
    weights = listed(model)
    assert len(Listing(model)) == len(weights) - 1
    for city in CITY.levels:
        terms = {"intercept": 1, f"city={city}": 1, f"area*city={city}": 42}
        score = sum(weights.get(term, 0) * value for term, value in terms.items())
        assert score == model.scores(frame_of({"area": [42], "city": [city]}))[0, 0]


def test_three_classes_key_each_figure_by_class():
    group = group_of([[1, 2, 3]], slope="area", center=1)
    assert listed(model_of(group, base=[0, 0, 0], classes=(1, 2, 3))) == {
        "intercept": {"1": -1, "2": -2, "3": -3},
        "area": {"1": 1, "2": 2, "3": 3},
    }


@pytest.mark.parametrize(("freedom", "law"), [(7, stats.t(7)), (None, stats.norm)])
def test_standard_errors_give_p_values_and_limits(freedom, law):
    inference = Inference(intercept_std_error=4, degrees_of_freedom=freedom)
    group = group_of([-3], slope="area", std_errors=[2])
    listing = Listing(model_of(group, base=[10], inference=inference))
    for weight, value, error in [(listing.intercept, 10, 4), (listing.page()[0], -3, 2)]:
        assert weight.std_error == error
        assert weight.p_value == pytest.approx(2 * law.sf(abs(value) / error))
        limits = value + error * np.array(law.interval(0.95))
        assert [weight.lower, weight.upper] == pytest.approx(limits)


def test_a_perfect_fit_has_no_p_value():
    inference = Inference(intercept_std_error=0, degrees_of_freedom=2)
    intercept = Listing(model_of(base=[1], inference=inference)).intercept
    assert (intercept.p_value, intercept.lower, intercept.upper) == (None, 1, 1)


def test_the_largest_weights_are_those_that_move_the_score():
    model = model_of(
        group_of([1e-6], slope="area"),
        group_of([1e6], slope="age"),
        group_of([0, 30, 0.3], CITY),
        importance=[
            Importance(columns=["area"], value=50),
            Importance(columns=["age"], value=0.01),
        ],
    )
    assert [weight.term for weight in Listing(model).largest(2)] == ["area", "city=New York"]
