"""What the service needs of its machine, checked before anything that would crash is imported."""

import os
import warnings
from importlib import import_module
from importlib.util import find_spec

from slopewise.errors import InvalidInputError


def check_platform() -> None:
    if find_spec("slopewise.server") is None:
        raise InvalidInputError(
            "client_only",
            "Only Slopewise's client is installed here. For the service too, run "
            "`pip uninstall slopewise-client`, and then `pip install .` in Slopewise's folder.",
        )
    if os.name != "posix":
        raise _unsupported("The service needs a POSIX system. On Windows, use Docker or WSL.")
    # polars warns of the instructions that it lacks, and then dies of one.
    with warnings.catch_warnings():
        warnings.filterwarnings("error", "Missing required CPU features")
        try:
            import_module("polars")
        except RuntimeWarning:
            raise _unsupported(
                "Slopewise needs a processor with AVX2 and its peers (x86-64-v3), and this one "
                "lacks some. Give the virtual machine its host's processor type, or install "
                "`polars[rtcompat]` beside Slopewise."
            ) from None


def _unsupported(detail: str) -> InvalidInputError:
    return InvalidInputError("unsupported_platform", detail)
