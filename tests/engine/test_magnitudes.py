import numpy as np
import pytest

from slopewise.engine.data.magnitudes import find_jumps, measure_magnitudes
from tests.engine.frames import table_of

SHAPES = {
    "centred": lambda rng, n: rng.normal(size=n),
    "uniform": lambda rng, n: rng.uniform(30, 200, n),
    "long_tail": lambda rng, n: rng.lognormal(0, 2, n),
    "sparse": lambda rng, n: rng.exponential(size=n) * (rng.random(n) < 0.08),
    "counts": lambda rng, n: rng.poisson(3, n) * 1.0,
    "list_prices": lambda rng, n: rng.choice([9.99, 19.99, 49.99], n),
}


def sample(rows, seed):
    return {name: draw(np.random.default_rng(seed), rows) for name, draw in SHAPES.items()}


def jumps(before, after):
    return [
        jump.column for jump in find_jumps(measure_magnitudes(table_of(before)), table_of(after))
    ]


@pytest.mark.parametrize("factor", [100, 0.01, 1_000])
def test_a_change_of_unit_is_found_in_a_column_of_any_shape(factor):
    after = {name: factor * values for name, values in sample(1_000, 1).items()}
    assert jumps(sample(1_000, 0), after) == list(SHAPES)


def test_samples_of_any_size_agree():
    sizes = [(a, b) for a in (6, 20, 100, 2_000) for b in (6, 20, 100, 2_000)] * 10
    pairs = ((sample(a, seed), sample(b, 1_000 + seed)) for seed, (a, b) in enumerate(sizes))
    assert [found for pair in pairs if (found := jumps(*pair))] == []


def test_growth_seasons_and_counters_are_no_change_of_unit():
    rng, days = np.random.default_rng(0), np.arange(365.0)
    warmth = 12 - 12 * np.cos(2 * np.pi * days / 365) + rng.normal(size=365)
    year = {"warmth": warmth, "day": days, "sales": rng.poisson(np.exp(warmth / 6 + 2)) * 1.0}
    for start in range(0, 350, 7):
        assert jumps(year, {name: x[start : start + 7] for name, x in year.items()}) == []
    assert (
        jumps({"day": days[:7]}, {"day": days})
        == jumps({"day": days[:7]}, {"day": days[-7:]})
        == []
    )
    assert jumps(year, {name: 3 * values for name, values in year.items()}) == []
