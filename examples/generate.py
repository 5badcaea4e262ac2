"""Writes houses.csv and churn.csv. Both are synthetic: no row is a real house or customer.

Run it with `python examples/generate.py`. The seeds are fixed, so the files come out the same.
"""

import csv
from collections.abc import Callable
from math import exp
from pathlib import Path
from random import Random

Row = dict[str, object]

PRICE_PER_SQUARE_METRE = {"Paris": 7_800, "Lyon": 4_900, "Nantes": 3_700, "Lille": 3_100}
CONTRACT_RISK = {"monthly": 0.9, "one year": -0.7, "two years": -1.8}
MONTHLY_FEE = {"basic": 25, "plus": 55, "premium": 90}


def house(random: Random) -> Row:
    """The city sets the price of a square metre, and each further metre is worth a little less."""
    city = random.choice(list(PRICE_PER_SQUARE_METRE))
    area = min(max(random.lognormvariate(4.35, 0.45), 20), 260)
    rooms = max(1, round(area / 25 + random.gauss(0, 0.8)))
    value = PRICE_PER_SQUARE_METRE[city] * 80 * (area / 80) ** 0.7 + 9_000 * rooms
    price = value * random.gauss(1, 0.05)
    return {"area": round(area, 1), "rooms": rooms, "city": city, "price": int(round(price, -2))}


def customer(random: Random) -> Row:
    """New customers leave most, and a high fee matters only to those who are free to go."""
    contract = random.choices(list(CONTRACT_RISK), weights=(5, 3, 2))[0]
    plan = random.choice(list(MONTHLY_FEE))
    months = min(1 + int(random.expovariate(1 / 22)), 72)
    fee = MONTHLY_FEE[plan] * random.uniform(0.8, 1.3)
    calls = int(random.expovariate(0.6))
    autopay = random.random() < 0.55
    log_odds = CONTRACT_RISK[contract] + 3 * exp(-months / 7) + 0.4 * calls - 0.7 * autopay - 2.8
    if contract == "monthly":
        log_odds += 0.035 * (fee - 55)
    return {
        "customer_id": f"C{random.getrandbits(32):08X}",
        "months": months,
        "contract": contract,
        "plan": plan,
        "monthly_fee": "" if random.random() < 0.01 else f"{fee:.2f}",
        "support_calls": calls,
        "autopay": str(autopay).lower(),
        "churned": "yes" if random.random() < 1 / (1 + exp(-log_odds)) else "no",
    }


def write(path: Path, make_row: Callable[[Random], Row], count: int) -> None:
    random = Random(0)
    rows = [make_row(random) for _ in range(count)]
    with path.open("w", newline="", encoding="utf-8") as file:
        writer = csv.DictWriter(file, rows[0].keys(), lineterminator="\n")
        writer.writeheader()
        writer.writerows(rows)


if __name__ == "__main__":
    folder = Path(__file__).parent
    write(folder / "houses.csv", house, 500)
    write(folder / "churn.csv", customer, 2_000)
