"""A model as a person reads it: a base, and effects that are made of lines."""

from slopewise.engine.printout.effects import PrintedEffect, Printout
from slopewise.engine.printout.lines import Line

__all__ = ["Line", "PrintedEffect", "Printout"]
