"""Writes the example tables. All are synthetic: no row is of a real person or thing.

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
AREA_RISK = {"city": 1.5, "town": 1, "rural": 0.7}
MONTHLY_FEE = {"basic": 25, "plus": 55, "premium": 90}
# A message is an opening, a subject, a request and an ending, each picked from between the bars.
PHRASES = {
    "ham": (
        "Hi,|Hey,|Sorry,|Morning!|Thanks again,|Ok so|Oh and|",
        "I'm running late for {event}|{event} has moved to {day}|I left my {thing} at {event}"
        "|we won the quiz at {event}|I'm free on {day} after {event}|mum found your {thing}",
        "can you call me later?|shall I bring anything?|let me know if that works."
        "|are you still coming?|could you pick me up at {hour}?|text me when you're home.",
        "See you soon|Love you|Thanks|xx|Cheers||",
    ),
    "spam": (
        "URGENT!|Congratulations!|Final notice:|Dear customer,|Hi,|FREE entry:|",
        "you have won a new {thing}|your ${amount} prize is waiting|your account is suspended"
        "|you are selected for a free {thing}|your ${amount} refund expires on {day}",
        "call {number} now.|text WIN to {number}.|claim it at prize{hour}.example."
        "|verify your details today.|claim your prize now.",
        "Reply STOP to opt out|Terms apply|Limited offer|Thanks||",
    ),
}
BLANKS = {
    "event": "dinner|football|the meeting|class|the party|lunch|choir",
    "day": "Monday|Tuesday|Wednesday|Thursday|Friday|Saturday|Sunday",
    "thing": "phone|laptop|bike|watch|camera|jacket",
}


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


def message(random: Random) -> Row:
    """A third are spam. Some phrases come from the other kind, so no one word gives it away."""
    label, other = ("spam", "ham") if random.random() < 1 / 3 else ("ham", "spam")
    kinds = [other if random.random() < 0.06 else label for _ in PHRASES[label]]
    phrases = [random.choice(PHRASES[kind][part].split("|")) for part, kind in enumerate(kinds)]
    blanks = {name: random.choice(choices.split("|")) for name, choices in BLANKS.items()}
    numbers = {"hour": random.randint(1, 12), "amount": 50 * random.randint(1, 40)}
    text = "{} {}, {} {}".format(*phrases).strip()
    number = f"555-01{random.randrange(100):02}"
    return {"message": text.format(**blanks, **numbers, number=number), "label": label}


def policy(random: Random) -> Row:
    """Young drivers, strong engines and cities have more claims. A claim costs about 1,800."""
    years, age = min(random.uniform(0.1, 1.8), 1), random.randint(18, 85)
    power, area = random.randint(40, 160), random.choice(list(AREA_RISK))
    rate = 0.1 * AREA_RISK[area] * (1 + 2 * exp((18 - age) / 8)) * (power / 80) ** 0.6
    claims, elapsed = 0, 0.0
    while (elapsed := elapsed + random.expovariate(rate)) < years:
        claims += 1
    cost = round(sum(random.gammavariate(1.5, 1_200) for _ in range(claims)))
    risk = {"driver_age": age, "power": power, "area": area}
    return risk | {"years": round(years, 2), "claims": claims, "cost": cost}


def loan(random: Random) -> Row:
    """Debt, late payments, a low income and renting each make a default likelier."""
    income, debt = random.lognormvariate(10.6, 0.45), random.betavariate(2.5, 5)
    late, home = int(random.expovariate(1.2)), random.choice(["own", "mortgage", "rent"])
    log_odds = 4 * debt + 0.6 * late - income / 40_000 + 0.5 * (home == "rent") - 4
    return {
        "income": int(round(income, -2)),
        "debt_ratio": round(debt, 2),
        "late_payments": late,
        "home": home,
        "defaulted": "yes" if random.random() < 1 / (1 + exp(-log_odds)) else "no",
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
    write(folder / "claims.csv", policy, 5_000)
    write(folder / "loans.csv", loan, 4_000)
    write(folder / "messages.csv", message, 800)
