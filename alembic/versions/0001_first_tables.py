"""Datasets, jobs, history, models, aliases and workers."""

import sqlalchemy as sa
from alembic import op

revision = "0001"
down_revision = None

SERIAL = sa.BigInteger().with_variant(sa.Integer(), "sqlite")


def create_resource(name: str, *columns: sa.schema.SchemaItem) -> None:
    op.create_table(
        name,
        sa.Column("position", SERIAL, primary_key=True),
        sa.Column("id", sa.Text, nullable=False, unique=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
        *columns,
    )


def upgrade() -> None:
    create_datasets()
    create_jobs()
    create_models()
    op.create_table(
        "workers",
        sa.Column("id", sa.Text, primary_key=True),
        sa.Column("host", sa.Text, nullable=False),
        sa.Column("pid", sa.Integer, nullable=False),
        sa.Column("expires_at", sa.Double, nullable=False),
    )


def create_datasets() -> None:
    create_resource(
        "datasets",
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("info", sa.JSON, nullable=False),
    )
    op.create_table(
        "loose_folders",
        sa.Column("dataset_id", sa.Text, primary_key=True),
        sa.Column("condemned", sa.Boolean, nullable=False),
        sa.Column("created_at", sa.Double, nullable=False),
    )


def create_jobs() -> None:
    create_resource(
        "jobs",
        sa.Column("idempotency_key", sa.Text, unique=True),
        sa.Column("fingerprint", sa.Text),
        sa.Column("dataset_id", sa.Text, nullable=False),
        sa.Column("validation_dataset_id", sa.Text),
        sa.Column("status", sa.Text, nullable=False),
        sa.Column("stage", sa.Text),
        sa.Column("progress", sa.Double, nullable=False),
        sa.Column("attempt", sa.Integer, nullable=False),
        sa.Column("crashes", sa.Integer, nullable=False),
        sa.Column("worker_id", sa.Text),
        sa.Column("lease_ends_at", sa.Double),
        sa.Column("started_at", sa.Double),
        sa.Column("finished_at", sa.Double),
        sa.Column("model_id", sa.Text),
        sa.Column("error", sa.JSON),
        sa.Column("spec", sa.JSON, nullable=False),
        sa.CheckConstraint("(status = 'succeeded') = (model_id IS NOT NULL)", "success_has_model"),
        sa.CheckConstraint("(status = 'failed') = (error IS NOT NULL)", "failure_has_error"),
    )
    op.create_index("jobs_status_position_index", "jobs", ["status", "position"])
    op.create_table(
        "history",
        sa.Column("job_id", sa.Text, sa.ForeignKey("jobs.id", ondelete="CASCADE")),
        sa.Column("iteration", sa.BigInteger),
        sa.Column("kind", sa.Text, nullable=False),
        sa.Column("cost", sa.Double, nullable=False),
        sa.Column("validation_cost", sa.Double),
        sa.Column("gradient_norm", sa.Double),
        sa.Column("learning_rate", sa.Double),
        sa.Column("seconds", sa.Double, nullable=False),
        sa.PrimaryKeyConstraint("job_id", "iteration"),
        sqlite_with_rowid=False,
    )


def create_models() -> None:
    create_resource(
        "models",
        sa.Column("version", sa.BigInteger, nullable=False),
        sa.Column("job_id", sa.Text, unique=True),
        sa.Column("dataset_id", sa.Text),
        sa.Column("document", sa.Text, nullable=False),
        sa.UniqueConstraint("name", "version"),
    )
    op.create_table(
        "model_names",
        sa.Column("name", sa.Text, primary_key=True),
        sa.Column("last_version", sa.BigInteger, nullable=False),
    )
    op.create_table(
        "aliases",
        sa.Column("position", SERIAL, primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("alias", sa.Text, nullable=False),
        sa.Column("model_id", sa.Text, nullable=False),
        sa.Column("updated_at", sa.Double, nullable=False),
        sa.ForeignKeyConstraint(["model_id"], ["models.id"], ondelete="CASCADE"),
        sa.UniqueConstraint("name", "alias"),
    )
    op.create_index("aliases_model_id_index", "aliases", ["model_id"])
