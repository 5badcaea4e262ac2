"""From an assignment to a saved model: open the tables, choose an executor, run the engine."""

from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager

from slopewise.engine.data.blocks import Executor, ExecutorName, LocalExecutor
from slopewise.engine.inspection.training_rows import remember_rows
from slopewise.engine.monitor import Monitor
from slopewise.engine.plan import Plan, plan_training
from slopewise.engine.solvers.catalog import SOLVERS
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.train import train
from slopewise.settings import Settings
from slopewise.store.documents import SavedModel
from slopewise.store.files import ORIGINAL, PARQUET
from slopewise.tables.info import TableInfo
from slopewise.tables.ingest import ingest
from slopewise.tables.inherited import inherited_findings
from slopewise.tables.options import ReadLimits
from slopewise.tables.parquet import ParquetTable
from slopewise.wording import listed
from slopewise.worker.availability import check_executor
from slopewise.worker.lineage import earlier_version
from slopewise.worker.messages import Assignment, MemoryAdvice, Trained
from slopewise.worker.resources import available_memory, available_processors

# The rest is for the solver's working arrays, the API and other workers.
_MEMORY_SHARE = 0.5


def train_assignment(
    assignment: Assignment,
    settings: Settings,
    monitor: Monitor,
    advise: Callable[[MemoryAdvice], None],
) -> Trained:
    spec = Spec.model_validate(assignment.spec)
    info = TableInfo.model_validate(assignment.training.info)
    location = assignment.training.stored.location(PARQUET)
    table = ParquetTable(location, info)
    limits = Limits(settings.max_width, settings.max_classes, settings.max_iterations)
    plan = plan_training(spec, table, limits)
    where = choose_executor(spec, plan.estimated_bytes, settings)
    advise(memory_advice(spec, where, plan.roles.texts))
    validation = _validation_table(assignment, table, spec, plan, where, settings)
    earlier = earlier_version(assignment.lineage, table) if assignment.lineage else None
    with _executor(where, location, settings) as executor:
        model = train(
            spec,
            table,
            executor=executor,
            monitor=monitor,
            validation=validation,
            limits=limits,
            earlier=earlier,
        )
    inherited = inherited_findings(
        info.findings, plan.roles.columns, f"the dataset {assignment.training.dataset_id}"
    )
    model = model.model_copy(update={"findings": (*inherited, *model.findings)})
    saved = SavedModel(model=model, table_schema=info.schema)
    rows = None if model.target is None else remember_rows(model, spec, table, limits).to_bytes()
    return Trained(saved.model_dump_json(), saved.summary(), rows)


def choose_executor(spec: Spec, estimated_bytes: int, settings: Settings) -> ExecutorName:
    check_executor(spec.executor, settings)
    if spec.executor != "auto":
        return spec.executor
    room = settings.training_memory_bytes or _MEMORY_SHARE * available_memory()
    # Random batches can be drawn nowhere else, so memory is their only chance.
    if estimated_bytes <= room or SOLVERS[spec.solver.method].is_stochastic:
        return "memory"
    return "dask" if settings.dask_address else "stream"


def memory_advice(spec: Spec, where: ExecutorName, texts: Collection[str]) -> MemoryAdvice:
    """The remedies that this job has not used yet."""
    remedies = []
    if where == "memory" and not SOLVERS[spec.solver.method].is_stochastic:
        remedies.append('Use executor "stream", which holds only a few blocks of rows at once.')
    if texts:
        remedies.append(
            f"Memory grows with the length of the texts in {listed(sorted(texts))}: shorten them, "
            'or give each a `words` step with `"units": ["words"]` and a lower `max_terms`.'
        )
    if where == "stream":
        remedies.append("Each thread holds blocks of its own, so lower SLOPEWISE_TRAINING_THREADS.")
    return MemoryAdvice(
        " ".join([*remedies, "Fewer columns help too, as does more memory for the worker."])
        if remedies
        else MemoryAdvice().text
    )


@contextmanager
def _executor(name: ExecutorName, location: str, settings: Settings) -> Iterator[Executor]:
    if name == "dask":
        from slopewise.worker.dask_executor import connected

        with connected(str(settings.dask_address), location) as executor:
            yield executor
    else:
        yield LocalExecutor(name, settings.training_threads or available_processors())


def _validation_table(
    assignment: Assignment,
    training: ParquetTable,
    spec: Spec,
    plan: Plan,
    where: ExecutorName,
    settings: Settings,
) -> ParquetTable | None:
    """The validation dataset's original bytes, read with its options by the training rules."""
    if assignment.validation is None:
        return None
    files, dataset_id = assignment.files, assignment.validation.dataset_id
    original, parquet = assignment.scratch / ORIGINAL, assignment.scratch / PARQUET
    assignment.validation.stored.fetch(ORIGINAL, original)
    limits = ReadLimits.of(settings)
    options, needed = (
        TableInfo.model_validate(assignment.validation.info).options,
        plan.roles.columns,
    )
    categories = [c.name for c in training.columns if c.type == "category" and c.name in needed]
    schema = training.info.schema.knowing({name: training.levels(name) for name in categories})
    info = ingest(original, parquet, options, limits, schema, needed, spec.target)
    if where != "dask":
        return ParquetTable(str(parquet), info)
    # A cluster cannot see this machine's scratch space. The copy is deleted with its dataset.
    name = f"{assignment.job_id}.parquet"
    files.put(dataset_id, name, parquet)
    return ParquetTable(files.location(dataset_id, name), info)
