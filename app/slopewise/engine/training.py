"""The engine's entry point: a spec and a table in, a model out."""

from functools import cache

from threadpoolctl import ThreadpoolController

from slopewise.engine.blocks import Executor, LocalExecutor
from slopewise.engine.clustering.training import train_clusters
from slopewise.engine.model import Model
from slopewise.engine.monitor import Monitor
from slopewise.engine.plan import check_executor
from slopewise.engine.run import Run
from slopewise.engine.search.training import train_with_search
from slopewise.engine.spec import DEFAULT_LIMITS, Limits, Spec
from slopewise.engine.supervised.fitting import fit
from slopewise.engine.supervised.report import report
from slopewise.engine.table import Table


def train(
    spec: Spec,
    table: Table,
    *,
    executor: Executor | None = None,
    monitor: Monitor | None = None,
    validation: Table | None = None,
    limits: Limits = DEFAULT_LIMITS,
) -> Model:
    """`validation` holds the rows for the validation method `dataset`, typed as `table` is."""
    monitor = monitor or Monitor()
    executor = executor or LocalExecutor(checkpoint=monitor.checkpoint)
    check_executor(spec, executor.name)
    run = Run(spec, table, validation, executor, monitor, limits)
    # Blocks already run a thread per core, and one BLAS thread sums in the same order everywhere.
    with _thread_pools().limit(limits=1, user_api="blas"):
        if run.plan.task == "clustering":
            return train_clusters(run)
        if spec.features.search:
            return train_with_search(run)
        return report(run, fit(run))


@cache
def _thread_pools() -> ThreadpoolController:
    return ThreadpoolController()
