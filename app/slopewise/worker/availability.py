"""Which executors this service can offer. Light enough for the API to import."""

from slopewise.errors import InvalidInputError
from slopewise.settings import Settings
from slopewise.store.extras import require_extra


def check_extras(settings: Settings) -> None:
    """Refuse to start, rather than fail the first large job."""
    if settings.dask_address is not None:
        require_extra("dask", "SLOPEWISE_DASK_ADDRESS")


def check_executor(requested: str, settings: Settings) -> None:
    if requested == "dask" and settings.dask_address is None:
        raise InvalidInputError(
            "executor_unavailable",
            'executor is "dask", but this service has no Dask cluster. Set '
            'SLOPEWISE_DASK_ADDRESS, or use "stream", which also trains in bounded memory.',
        )
