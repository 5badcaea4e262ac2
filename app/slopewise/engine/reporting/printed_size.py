"""Restates a searched model's chosen size by what its printed table really has."""

from slopewise.engine.model import Model, Size
from slopewise.engine.printout.effects import Printout


def with_printed_size(model: Model) -> Model:
    """Gives the chosen size the model's own counts, in place of those of a typical fold."""
    if not model.sizes:
        return model
    printout = Printout(model)
    own = {"effects": len(printout.effects), "lines": printout.line_count}
    at = [size.chosen for size in model.sizes].index(True)
    chosen = model.sizes[at].model_copy(update=own)
    # A neighbour that the model has overtaken is no other size.
    shorter = (size for size in model.sizes[:at] if _counts(size) < _counts(chosen))
    longer = (size for size in model.sizes[at + 1 :] if _counts(size) > _counts(chosen))
    return model.model_copy(update={"sizes": (*shorter, chosen, *longer)})


def _counts(size: Size) -> tuple[int, int]:
    return size.effects, size.lines
