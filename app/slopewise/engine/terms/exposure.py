"""Exposure as a term: log(exposure), with a weight of 1. So scoring and exports need no more."""

import numpy as np

from slopewise.engine.data.table import Floats, Frame
from slopewise.engine.terms.expressions import Clamp, Expression, Fill, Function, Source, values_of
from slopewise.engine.terms.groups import Group

# An exposure of 0 gives a raw score that is finite, and so low that the link answers 0.
_LEAST, _MOST = 1e-300, 1e300


def exposure_group(name: str) -> Group:
    """Returns the offset as a group. A row with no value gets the rate, as for an exposure of 1."""
    held = Clamp(of=Source(name=name), min=_LEAST, max=_MOST)
    return Group(
        value=Fill(of=Function(op="log", of=held), value=0),
        value_name=f"log({name})",
        weights=((1,),),
        fallback=(1,),
        mean=(0,),
        shares=(1,),
    )


def exposures_of(offset: Expression | None, frame: Frame) -> Floats | None:
    """Returns each row's exposure, given the offset that is its logarithm."""
    return None if offset is None else np.exp(values_of(offset, frame))
