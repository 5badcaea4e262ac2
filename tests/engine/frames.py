"""Tables for engine tests, from plain lists and arrays."""

import numpy as np

from slopewise.engine.data.table import MISSING_CODE, Frame, MemoryTable


def frame_of(columns):
    """Text and booleans become categories, all else numbers. None is missing."""
    values, levels = {}, {}
    for name, column in columns.items():
        if isinstance(column, np.ndarray) and column.dtype.kind in "fiu":
            values[name] = column.astype(float)
        elif any(isinstance(cell, str | bool | np.bool_) for cell in column):
            cells = [_text(cell) for cell in column]
            levels[name] = tuple(sorted(set(cells) - {None}))
            codes = {level: code for code, level in enumerate(levels[name])}
            values[name] = np.array([codes.get(cell, MISSING_CODE) for cell in cells], np.int32)
        else:
            values[name] = np.array(column, dtype=float)
    return Frame(len(next(iter(values.values()))), values, levels)


def table_of(columns, **types):
    return MemoryTable.of(frame_of(columns), types)


def _text(cell):
    if isinstance(cell, bool | np.bool_):
        return str(cell).lower()
    return str(cell) if isinstance(cell, str) else None
