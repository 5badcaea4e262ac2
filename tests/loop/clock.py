from contextlib import closing

import sqlalchemy as sa

from slopewise.store.database import connect


def let_hours_pass(service, model_id, hours):
    """Moves the saved traffic of one model, or with None of all, that far into the past."""
    mine = "model_id = coalesce(:model, model_id)"
    given = {"model": model_id, "hours": hours}
    with (
        closing(connect(service.env.get("SLOPEWISE_DATABASE_URL"), service.data_dir)) as database,
        database.write() as db,
    ):
        # Oldest first, so that no hour lands on one that has yet to move.
        saved = sa.text(f"SELECT DISTINCT hour FROM traffic WHERE {mine} ORDER BY hour")
        for hour in db.scalars(saved, given).all():
            move = sa.text(f"UPDATE traffic SET hour = hour - :hours WHERE hour = :hour AND {mine}")
            db.execute(move, given | {"hour": hour})
