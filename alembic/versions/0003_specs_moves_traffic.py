"""Each model's spec, the history of aliases, and counts of live traffic."""

import sqlalchemy as sa
from alembic import op

revision = "0003"
down_revision = "0002"


def upgrade() -> None:
    op.add_column("models", sa.Column("spec", sa.JSON(none_as_null=True)))
    op.execute("UPDATE models SET spec = (SELECT spec FROM jobs WHERE jobs.id = models.job_id)")
    op.create_table(
        "alias_moves",
        sa.Column("position", sa.BigInteger().with_variant(sa.Integer, "sqlite"), primary_key=True),
        sa.Column("name", sa.Text, nullable=False),
        sa.Column("alias", sa.Text, nullable=False),
        sa.Column("moved_at", sa.Double, nullable=False),
        sa.Column("from_version", sa.BigInteger),
        sa.Column("version", sa.BigInteger),
        sa.Column("model_id", sa.Text),
        sa.Column("forced", sa.Boolean, nullable=False),
        sa.Column("reason", sa.Text),
        sa.Index("alias_moves_name_alias_position_index", "name", "alias", "position"),
    )
    op.execute(
        "INSERT INTO alias_moves (name, alias, moved_at, version, model_id, forced) "
        "SELECT aliases.name, alias, updated_at, version, model_id, 1 = 0 "
        "FROM aliases JOIN models ON models.id = model_id ORDER BY updated_at"
    )
    op.create_table(
        "traffic",
        sa.Column(
            "model_id", sa.Text, sa.ForeignKey("models.id", ondelete="CASCADE"), primary_key=True
        ),
        sa.Column("hour", sa.BigInteger, primary_key=True),
        sa.Column("rows", sa.BigInteger, nullable=False),
        sa.Column("warnings", sa.JSON, nullable=False),
        sa.Column("cells", sa.LargeBinary, nullable=False),
        sa.Index("traffic_hour_index", "hour"),
    )
