from functools import cache

import numpy as np
import pytest
from scipy.special import expit

from slopewise.engine.inspection.evaluation import evaluate
from tests.engine.fits import PLAIN, fit
from tests.engine.frames import table_of

SPECS = {
    "gaussian": {"family": "gaussian"},
    "quantile": {"family": "quantile", "quantile": 0.9},
    "poisson": {"exposure_column": "years"},
    "tweedie": {"exposure_column": "years", "family": "tweedie"},
    "binary": {},
    "classes": {},
}


def world(kind, rows, seed, shift=0.0, shifted=("s7",)):
    """Shops differ in size, and in a risk that the model knows. Some may have a shift too."""
    random = np.random.default_rng(seed)
    sizes = np.geomspace(1, 40, 30)[random.permutation(30) if seed > 1 else slice(None, None, -1)]
    shops = random.choice(30, rows, p=sizes / sizes.sum())
    shop, x = np.char.add("s", shops.astype(str)), random.normal(size=rows) / 2 + shops / 20
    z, years = x - 2 + shift * np.isin(shop, shifted), random.uniform(0.05, 1, rows)
    counts = random.poisson(np.exp(z) * years)
    y = {
        "gaussian": z + random.normal(size=rows),
        "quantile": z + random.normal(size=rows),
        "poisson": counts,
        "tweedie": random.gamma(counts, 500.0),
        "binary": np.where(random.random(rows) < expit(z), "bad", "good"),
        "classes": np.array(["a", "b", "c"])[
            (np.outer(z, [-2, 0, 2]) + random.gumbel(size=(rows, 3))).argmax(axis=1)
        ],
    }[kind]
    return {"x": x, "years": years, "shop": shop, "y": y}


@cache
def model_of(kind):
    features = {"columns": ["x"]}
    return fit(world(kind, 20_000, 0), features=features, **PLAIN, **SPECS[kind]).model


def slices(kind, columns):
    return evaluate(model_of(kind), table_of(columns), by="shop").slices


def test_outcomes_are_per_unit_of_exposure():
    columns = world("poisson", 2_000, 1)
    predicted = np.exp(model_of("poisson").scores(table_of(columns).frame)[:, 0])
    for part in slices("poisson", columns):
        own = columns["shop"] == part.value
        years = columns["years"][own].sum()
        assert part.actual == pytest.approx(columns["y"][own].sum() / years)
        assert part.predicted == pytest.approx(predicted[own].sum() / years)
        assert part.positive_rate is None


def test_two_classes_give_shares_of_the_positive_one():
    model, columns = model_of("binary"), world("binary", 2_000, 1)
    chances = model.probabilities(model.scores(table_of(columns).frame))[:, 0]
    assert model.positive_class == "bad"
    assert (chances >= 0.5).any()
    for part in slices("binary", columns):
        own = columns["shop"] == part.value
        assert part.actual == pytest.approx(np.mean(columns["y"][own] == "bad"))
        assert part.predicted == pytest.approx(chances[own].mean())
        assert part.positive_rate == pytest.approx(np.mean(chances[own] >= 0.5))


@pytest.mark.parametrize("kind", SPECS)
def test_a_sound_model_seldom_has_a_flag(kind):
    tables = [slices(kind, world(kind, 2_000, seed)) for seed in range(2, 10)]
    assert sum(any(part.flagged for part in table) for table in tables) <= 1


@pytest.mark.parametrize("kind", SPECS)
def test_the_one_shifted_slice_is_flagged_and_first(kind):
    first, *others = slices(kind, world(kind, 15_000, 1, shift=1))
    assert (first.value, first.flagged) == ("s7", True)
    assert ("worse" if kind == "classes" else "too_low") in first.flags
    assert not any(part.flagged for part in others)
    in_order = sorted([first, *others], key=lambda part: part.position)
    assert [part.value for part in in_order] == sorted(part.value for part in in_order)


def test_a_shift_of_every_slice_flags_none():
    everywhere = [f"s{shop}" for shop in range(30)]
    found = slices("poisson", world("poisson", 20_000, 1, shift=0.3, shifted=everywhere))
    assert not any(part.flagged for part in found)


def test_a_noisy_slice_is_worse_without_being_off():
    columns = world("gaussian", 5_000, 1)
    noise = np.random.default_rng(5).normal(size=5_000) * 2
    columns["y"] += noise * (columns["shop"] == "s3")
    first, second, *_ = slices("gaussian", columns)
    assert (first.value, first.flags, second.flagged) == ("s3", ("worse",), False)
