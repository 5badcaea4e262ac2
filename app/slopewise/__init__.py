"""Slopewise trains readable linear models behind a REST API."""

from typing import TYPE_CHECKING

from slopewise.errors import SlopewiseError

if TYPE_CHECKING:
    from slopewise.client import Client

__all__ = ["Client", "SlopewiseError", "__version__"]
__version__ = "0.2.0"

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        """Load the client on first use, so that the command and the workers start without it."""
        if name != "Client":
            raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
        from slopewise.client import Client

        return Client
