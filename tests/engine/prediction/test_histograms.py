import numpy as np

from slopewise.engine.model import Input
from slopewise.engine.prediction.histograms import NumberCells
from tests.engine.frames import frame_of


def test_many_rows_are_counted_into_the_cells_that_each_has_alone():
    column = Input(name="x", type="number", min=-2, max=3, edges=(0, 1), shares=[0.25] * 4)
    cells = NumberCells(column)
    values = [-5.0, -2.0, -1.0, 0.0, 0.5, 1.0, 3.0, 3.5, None, None] * 200
    expected = np.bincount(list(map(cells.cell, values)))
    assert expected.tolist() == [200, 400, 400, 400, 200, 400]
    assert cells.counts(frame_of({"x": values})).tolist() == expected.tolist()
