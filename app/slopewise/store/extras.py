"""Optional dependencies, and the error that names a missing one."""

from importlib.util import find_spec
from typing import Literal

from slopewise.errors import UnavailableError

_MODULES = {"postgres": "psycopg", "s3": "obstore", "dask": "distributed"}


def require_extra(extra: Literal["postgres", "s3", "dask"], setting: str) -> None:
    if find_spec(_MODULES[extra]) is None:
        raise UnavailableError(
            "missing_extra",
            f"{setting} needs the {extra!r} extra, which is not installed. "
            f"In Slopewise's folder, run `make install`, or pip install '.[{extra}]'.",
        )
