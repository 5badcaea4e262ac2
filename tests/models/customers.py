"""Made-up customers, with a column of each type and a target for each task."""

import csv
import io
from datetime import date, timedelta

import numpy as np

CONTRACTS = ("Monthly", "One year", "Two year")
CUSTOMER = {
    "tenure": 12,
    "fee": 50.5,
    "contract": "Two year",
    "paperless": True,
    "joined": "2023-06-01",
}


def customers(count, seed=0):
    rng = np.random.default_rng(seed)
    return [_customer(rng) for _ in range(count)]


def _customer(rng):
    tenure, fee, contract = int(rng.integers(1, 60)), rng.uniform(20, 100), rng.integers(3)
    spend = 100 + 3 * tenure + 2 * fee + 40 * contract + rng.normal(0, 10)
    return {
        "tenure": tenure,
        "fee": round(fee, 2) if rng.random() < 0.95 else None,
        "contract": CONTRACTS[contract],
        "paperless": bool(rng.integers(2)),
        "joined": str(date(2023, 1, 1) + timedelta(int(rng.integers(300)))),
        "spend": round(float(spend), 2),
        "churn": "yes" if rng.logistic() < 2 - tenure / 15 - contract else "no",
        "tier": ("bronze", "silver", "gold")[np.digitize(spend + rng.normal(0, 40), [310, 390])],
    }


def to_csv(rows, **dialect):
    text = io.StringIO()
    writer = csv.DictWriter(text, list(rows[0]), **dialect)
    writer.writeheader()
    writer.writerows(rows)
    return text.getvalue()


def from_csv(response):
    assert response.status_code == 200, response.text
    assert response.headers["content-type"].startswith("text/csv")
    return list(csv.DictReader(io.StringIO(response.text)))
