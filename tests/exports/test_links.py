"""Links, floors and exposures in the exports."""

from functools import cache

import pandas as pd
import pytest

from slopewise.exports.python import to_python
from tests.engine.fits import fit
from tests.engine.test_families import EXPOSED, policies
from tests.exports.running import (
    assert_same_objects,
    assert_same_rows,
    run_python,
    schema_of,
    served,
)

SPECS = {"tweedie": EXPOSED, "floor": {}, "quantile": {"family": "quantile"}}


@cache
def case(kind):
    columns = policies("tweedie", 200)
    model, rows = fit(columns, **SPECS[kind]).model, pd.DataFrame(columns)[:20].to_dict("records")
    assert (model.floor is not None) == (kind == "floor")
    odd = [{"years": None}, {"years": 0.0}, {"a": -1e9}, {"a": 0.0}]
    return model, schema_of(model), rows + [rows[0] | change for change in odd]


@pytest.mark.parametrize("kind", SPECS)
def test_python_agrees_with_the_service(kind):
    model, schema, rows = case(kind)
    assert_same_objects(run_python(to_python(model, schema), rows), served(model, schema, rows))


@pytest.mark.parametrize("kind", SPECS)
def test_sql_agrees_with_the_service(database, kind):
    assert_same_rows(database.score(*case(kind)), served(*case(kind)))
