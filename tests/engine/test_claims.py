"""Public motor claims, against statsmodels."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf

from tests.data import public
from tests.engine.fits import PLAIN, fit
from tests.engine.test_families import PEERS, assert_same_fit

pytestmark = pytest.mark.extended
AUSTRALIAN = ["VehValue", "VehAge", "VehBody", "Gender", "DrivAge"]
FRENCH = ["VehPower", "VehAge", "DrivAge", "BonusMalus", "VehBrand", "VehGas", "Area", "Density"]


@pytest.mark.parametrize(
    ("name", "family", "target", "exposure", "inputs"),
    [
        ("uk", "poisson", "Claims", "Holders", ["District", "Group", "Age"]),
        ("french", "poisson", "ClaimNb", "Exposure", [*FRENCH, "Region"]),
        ("australian", "poisson", "ClaimNb", "Exposure", AUSTRALIAN),
        ("australian", "tweedie", "ClaimAmount", "Exposure", AUSTRALIAN),
        ("australian", "gamma", "ClaimAmount", "ClaimNb", AUSTRALIAN),
    ],
)
def test_weights_and_errors(name, family, target, exposure, inputs):
    table = pd.read_csv(public(f"claims/{name}_motor.csv.gz"), nrows=70_000)
    table = table[table[exposure] > 0]
    columns = {column: table[column].to_numpy() for column in [target, exposure, *inputs]}
    result = fit(columns, target, family=family, exposure_column=exposure, **PLAIN)
    formula = f"{target} ~ {' + '.join(inputs)}"
    peer = smf.glm(formula, table, family=PEERS[family], exposure=table[exposure])
    assert_same_fit(result, peer.fit(tol=1e-10, tol_criterion="params"))
    if family == "poisson":
        assert np.exp(result.scores(columns)).sum() == pytest.approx(table[target].sum(), rel=1e-6)
