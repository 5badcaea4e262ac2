import numpy as np
import pandas as pd
import pytest

from slopewise.engine.inspection.effects import effects
from tests.engine.fits import fit, synthetic
from tests.engine.test_families import EXPOSED, policies


def bins_of(result):
    return {effect.name: effect.bins for effect in effects(result.model).items}


def test_each_bin_has_its_rows_and_its_rate():
    columns, edges = policies("poisson"), [480, 500, 530]
    features = {
        "steps": [{"op": "bin", "column": "a", "edges": edges}],
        "monotone": {"a": "increasing"},
    }
    found, table = bins_of(fit(columns, features=features, **EXPOSED)), pd.DataFrame(columns)
    keys = {"a": np.digitize(table.a, edges), "kind": table.kind, "b": pd.qcut(table.b, 10, False)}
    for name, key in keys.items():
        parts = table.groupby(key)
        assert [entry.rows for entry in found[name]] == parts.size().tolist()
        rates = parts.y.sum() / parts.years.sum()
        assert [entry.observed for entry in found[name]] == pytest.approx(rates.tolist())
    assert found["a"][1].label == "[480, 500)"
    assert "years" not in found


@pytest.mark.parametrize("positive", [0, 1])
def test_two_classes_show_the_share_of_the_positive_one(positive):
    columns = synthetic("binary")
    [first, *_] = bins_of(fit(columns, positive_class=positive))["kind"]
    assert first.observed == pytest.approx(
        np.mean(columns["y"][columns["kind"] == "p"] == positive)
    )
