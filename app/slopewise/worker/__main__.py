"""A worker that `slopewise serve` has started."""

from slopewise.worker.loop import work
from slopewise.worker.pool import run_as_child

run_as_child(work)
