"""Candidate versions, what recognises a model's training rows, and inputs that callers omit."""

import sqlalchemy as sa
from alembic import op

revision = "0004"
down_revision = "0003"


def upgrade() -> None:
    for table in ("jobs", "models"):
        op.add_column(
            table, sa.Column("candidate", sa.Boolean, nullable=False, server_default=sa.false())
        )
    op.create_index(
        "models_name_candidate_version_index", "models", ["name", "candidate", "version"]
    )
    op.create_table(
        "training_rows",
        sa.Column(
            "model_id", sa.Text, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("filter", sa.LargeBinary, nullable=False),
    )
    op.add_column("traffic", sa.Column("unsent", sa.JSON(none_as_null=True)))
