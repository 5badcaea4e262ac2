"""The database's tables. A change here needs a migration in alembic/versions."""

import sqlalchemy as sa

from slopewise.store.columns import Moment, Now, Serial, Text

REVISION = "0004"

metadata = sa.MetaData(
    naming_convention={
        "pk": "%(table_name)s_pkey",
        "uq": "%(table_name)s_%(column_0_N_name)s_key",
        "fk": "%(table_name)s_%(column_0_name)s_fkey",
        "ix": "%(table_name)s_%(column_0_N_name)s_index",
    }
)


def _resource(name: str, *columns: sa.schema.SchemaItem) -> sa.Table:
    """`position` orders lists and the queue; `id` is what users see."""
    return sa.Table(
        name,
        metadata,
        sa.Column("position", Serial, primary_key=True),
        sa.Column("id", Text, nullable=False, unique=True),
        sa.Column("name", Text, nullable=False),
        sa.Column("created_at", Moment, nullable=False, default=Now()),
        *columns,
    )


datasets = _resource(
    "datasets",
    sa.Column("idempotency_key", Text, unique=True),
    sa.Column("fingerprint", Text),
    sa.Column("info", sa.JSON, nullable=False),
    sa.Column("checksums", sa.JSON(none_as_null=True)),
    sa.Column("summary", sa.JSON),
)

# Dataset folders in storage that no dataset owns: still being uploaded, or awaiting removal.
loose_folders = sa.Table(
    "loose_folders",
    metadata,
    sa.Column("dataset_id", Text, primary_key=True),
    sa.Column("condemned", sa.Boolean, nullable=False),
    sa.Column("created_at", Moment, nullable=False, default=Now()),
)

# Jobs and models outlive their datasets and each other, so those ids are not foreign keys.
jobs = _resource(
    "jobs",
    sa.Column("idempotency_key", Text, unique=True),
    sa.Column("fingerprint", Text),
    sa.Column("dataset_id", Text, nullable=False),
    sa.Column("validation_dataset_id", Text),
    sa.Column("status", Text, nullable=False, default="queued"),
    sa.Column("stage", Text),
    sa.Column("progress", sa.Double, nullable=False, default=0.0),
    sa.Column("attempt", sa.Integer, nullable=False, default=0),
    sa.Column("crashes", sa.Integer, nullable=False, default=0),
    sa.Column("worker_id", Text),
    sa.Column("lease_ends_at", Moment),
    sa.Column("started_at", Moment),
    sa.Column("finished_at", Moment),
    sa.Column("model_id", Text),
    sa.Column("error", sa.JSON(none_as_null=True)),
    sa.Column("spec", sa.JSON, nullable=False),
    sa.Column("waiting_for", sa.JSON(none_as_null=True)),
    sa.Column("waiting_since", Moment),
    sa.Column("retry_at", Moment),
    sa.Column("candidate", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.Index(None, "status", "position"),
    sa.CheckConstraint("(status = 'succeeded') = (model_id IS NOT NULL)", name="success_has_model"),
    sa.CheckConstraint("(status = 'failed') = (error IS NOT NULL)", name="failure_has_error"),
)
UNFINISHED = jobs.c.status.in_(("queued", "running"))

# What deleted jobs add to the histogram of durations, whose counts must never fall.
deleted_jobs = sa.Table(
    "deleted_jobs",
    metadata,
    sa.Column("status", Text, primary_key=True),
    sa.Column("at_most_seconds", sa.Double, primary_key=True),
    sa.Column("jobs", sa.BigInteger, nullable=False),
    sa.Column("seconds", sa.Double, nullable=False),
)

history = sa.Table(
    "history",
    metadata,
    sa.Column("job_id", Text, sa.ForeignKey("jobs.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("iteration", sa.BigInteger, primary_key=True),
    sa.Column("kind", Text, nullable=False),
    sa.Column("cost", sa.Double, nullable=False),
    sa.Column("validation_cost", sa.Double),
    sa.Column("gradient_norm", sa.Double),
    sa.Column("learning_rate", sa.Double),
    sa.Column("seconds", sa.Double, nullable=False),
    sqlite_with_rowid=False,
)

models = _resource(
    "models",
    sa.Column("version", sa.BigInteger, nullable=False),
    sa.Column("job_id", Text, unique=True),
    sa.Column("dataset_id", Text),
    sa.Column("document", sa.Text, nullable=False),
    sa.Column("summary", sa.JSON),
    sa.Column("spec", sa.JSON(none_as_null=True)),
    sa.Column("candidate", sa.Boolean, nullable=False, server_default=sa.false()),
    sa.UniqueConstraint("name", "version"),
    # Without it, SQLite would walk past the whole document to resolve a bare name.
    sa.Index(None, "name", "candidate", "version"),
)

# What recognises the rows that trained a model. It is apart, since only evaluations read it.
training_rows = sa.Table(
    "training_rows",
    metadata,
    sa.Column("model_id", Text, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("filter", sa.LargeBinary, nullable=False),
)

# A counter, since max(version) + 1 would race, and would reuse a deleted model's number.
model_names = sa.Table(
    "model_names",
    metadata,
    sa.Column("name", Text, primary_key=True),
    sa.Column("last_version", sa.BigInteger, nullable=False),
)

aliases = sa.Table(
    "aliases",
    metadata,
    sa.Column("position", Serial, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("alias", Text, nullable=False),
    sa.Column("model_id", Text, sa.ForeignKey("models.id", ondelete="CASCADE"), nullable=False),
    sa.Column("updated_at", Moment, nullable=False, default=Now()),
    sa.UniqueConstraint("name", "alias"),
    sa.Index(None, "model_id"),
)

# It outlives the versions that it names. A null version is an alias's creation or removal.
alias_moves = sa.Table(
    "alias_moves",
    metadata,
    sa.Column("position", Serial, primary_key=True),
    sa.Column("name", Text, nullable=False),
    sa.Column("alias", Text, nullable=False),
    sa.Column("moved_at", Moment, nullable=False, default=Now()),
    sa.Column("from_version", sa.BigInteger),
    sa.Column("version", sa.BigInteger),
    sa.Column("model_id", Text),
    sa.Column("forced", sa.Boolean, nullable=False, default=False),
    sa.Column("reason", Text),
    sa.Index(None, "name", "alias", "position"),
)

# Counts of the rows that a model scored, by hours since 1970.
traffic = sa.Table(
    "traffic",
    metadata,
    sa.Column("model_id", Text, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True),
    sa.Column("hour", sa.BigInteger, primary_key=True),
    sa.Column("rows", sa.BigInteger, nullable=False),
    sa.Column("warnings", sa.JSON, nullable=False),
    sa.Column("cells", sa.LargeBinary, nullable=False),
    sa.Column("unsent", sa.JSON(none_as_null=True)),
    sa.Index(None, "hour"),
)

workers = sa.Table(
    "workers",
    metadata,
    sa.Column("id", Text, primary_key=True),
    sa.Column("host", Text, nullable=False),
    sa.Column("pid", sa.Integer, nullable=False),
    sa.Column("expires_at", Moment, nullable=False),
)
