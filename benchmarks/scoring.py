"""Time the scoring of a million rows and of one, beside pandas and a scikit-learn pipeline.

    python -m benchmarks.scoring [--rows 1000000] [--repeats 3] [--seconds 0.5] [--cpu]

Slopewise works over HTTP in a real service, and its times include sending the table and taking the
answer. The peer works in this process, from a fitted pipeline. Their answers are checked to agree.
"""

import argparse
import os
import time
from collections.abc import Callable, Iterator
from contextlib import closing
from functools import partial
from importlib.metadata import version
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np
import pandas as pd
import polars as pl
import psutil
from sklearn.compose import make_column_transformer
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import accuracy_score, log_loss, roc_auc_score
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

from benchmarks.serving import CONNECTIONS, latencies, request_of
from slopewise import Client
from tests.data import PUBLIC_DATA
from tests.service import Service

NUMBERS = [f"x{index}" for index in range(14)]
CATEGORIES = {"plan": 4, "region": 12, "store": 50}
TRAINING_ROWS = 100_000
STRENGTH = 1e-4
ONE_ROW = {"Bare": {}, "`explain`": {"explain": True}, "`reasons`": {"reasons": 4}}
ONE_ROW |= {"`interval`": {"interval": 0.9}}

Work = Callable[[], object]


def made_up_table(rows: int) -> pl.DataFrame:
    random = np.random.default_rng(0)
    table = {name: random.normal(size=rows).round(3) for name in NUMBERS}
    scores = sum(random.normal(0, 0.4) * x for x in table.values()) + random.logistic(size=rows)
    for name, levels in CATEGORIES.items():
        codes = random.integers(levels, size=rows)
        scores += random.normal(0, 0.4, levels)[codes]
        table[name] = pl.Series([f"{name[0]}{code}" for code in range(levels)]).gather(codes)
    return pl.DataFrame(table | {"y": np.where(scores > 0, "yes", "no")})


def fitted_pipeline(table: pd.DataFrame) -> Pipeline:
    encoder = make_column_transformer(
        (StandardScaler(), NUMBERS), (OneHotEncoder(handle_unknown="ignore"), list(CATEGORIES))
    )
    logistic = LogisticRegression(C=1 / (STRENGTH * len(table)), tol=1e-8, max_iter=1_000)
    return make_pipeline(encoder, logistic).fit(table, table["y"])


def scored(pipeline: Pipeline, table: pd.DataFrame) -> pd.DataFrame:
    no, yes = pipeline.predict_proba(table).T
    labels = pd.Categorical.from_codes((yes >= 0.5).astype(np.int8), pipeline.classes_)
    return table.assign(prediction=labels, probability_no=no, probability_yes=yes)


def judged(pipeline: Pipeline, path: Path) -> dict[str, float]:
    table = pd.read_parquet(path)
    actual, yes = (table["y"] == "yes").to_numpy(), pipeline.predict_proba(table)[:, 1]
    return {
        "log_loss": log_loss(actual, yes),
        "auc": roc_auc_score(actual, yes),
        "accuracy": accuracy_score(actual, yes >= 0.5),
    }


def file_to_file(service: Service, path: Path, answer: Path, kind: str) -> None:
    """As curl would."""
    headers = {"Content-Type": kind, "Accept": kind, "Content-Length": str(path.stat().st_size)}
    with path.open("rb") as rows, answer.open("wb") as file:
        chunks, url = iter(partial(rows.read, 1 << 20), b""), "/v1/models/plain/predict"
        with service.client.stream("POST", url, content=chunks, headers=headers) as response:
            file.writelines(response.raise_for_status().iter_raw())


def contests(service: Service, folder: Path, rows: int) -> Iterator[tuple[str, Work, Work]]:
    """Each piece of work, as Slopewise and as the peer do it. It is checked once it has run."""
    client, labelled = Client(service.url, progress=False), made_up_table(rows)
    fixed = {"penalty": {"strength": STRENGTH}, "validation": {"method": "none"}}
    client.train(labelled[:TRAINING_ROWS], "y", name="plain", **fixed)
    pipeline = fitted_pipeline(labelled[:TRAINING_ROWS].to_pandas())
    table, ours, theirs = labelled.drop("y"), folder / "ours", folder / "theirs"
    table.write_csv(csv := folder / "rows.csv")
    table.write_parquet(parquet := folder / "rows.parquet")

    def by_peer(read: Callable[[], pd.DataFrame], write: Callable[..., object]) -> Work:
        return lambda: write(pl.from_pandas(scored(pipeline, read())), theirs)

    def check(found: Any, expected: Any) -> None:
        np.testing.assert_allclose(found["probability_yes"], expected["probability_yes"], atol=1e-3)

    peer = by_peer(partial(pd.read_csv, csv), pl.DataFrame.write_csv)
    yield "CSV to CSV", partial(file_to_file, service, csv, ours, "text/csv"), peer
    check(pl.read_csv(ours), pl.read_csv(theirs))
    peer = by_peer(partial(pd.read_parquet, parquet), pl.DataFrame.write_parquet)
    kind = "application/vnd.apache.parquet"
    yield "Parquet to Parquet", partial(file_to_file, service, parquet, ours, kind), peer
    check(pl.read_parquet(ours), expected := pl.read_parquet(theirs))
    frame = table.to_pandas()
    for name, given in (("polars", table), ("pandas", frame)):
        work = partial(client.predict_frame, "plain", given)
        yield f"`predict_frame` on {name}, beside the same peer", work, peer
        check(work(), expected)
    work = partial(client.predict_frame, "plain", frame)
    yield "The same, beside the pipeline alone", work, partial(scored, pipeline, frame)
    labelled.write_parquet(parquet)
    work = partial(client.evaluate, "plain", client.upload(parquet))
    yield "`evaluate` on a dataset", work, partial(judged, pipeline, parquet)
    assert abs(work().metrics["log_loss"] - judged(pipeline, parquet)["log_loss"]) < 1e-4


def one_row(service: Service, clock: Callable[[], float], seconds: float, rounds: int) -> None:
    dataset = service.upload(PUBLIC_DATA / "tables" / "california_housing.csv")
    model = service.train(dataset, "median_house_value", name="houses", features={"search": True})
    rows = service.get(f"/v1/datasets/{dataset['id']}/rows", limit=1_000)["items"]

    def rate(options: dict[str, Any]) -> float:
        requests = [request_of([row], "/v1/models/houses/predict", **options) for row in rows]
        start = clock()
        return len(latencies(service.port, requests, CONNECTIONS, seconds)) / (clock() - start)

    rates = np.array([list(map(rate, ONE_ROW.values())) for _ in range(rounds + 1)])[1:]
    print(f"\n| One row, with {len(model['steps'])} steps | A second | Share of the bare rate |")
    print("|---|--:|--:|")
    for name, found in zip(ONE_ROW, rates.T, strict=True):
        print(f"| {name} | {median(found):,.0f} | {median(found / rates[:, 0]):.2f} |")


def processor_seconds() -> float:
    """Of this process and of all below it."""
    own = psutil.Process()
    return sum(sum(each.cpu_times()[:4]) for each in (own, *own.children(recursive=True)))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--seconds", type=float, default=0.5, help="of one-row load, each round")
    parser.add_argument("--cpu", action="store_true", help="processor time, for a busy machine")
    parser.add_argument("--only", choices=("bulk", "one-row"))
    args = parser.parse_args()
    clock = processor_seconds if args.cpu else time.perf_counter

    def seconds(work: Work) -> float:
        start = clock()
        work()
        return clock() - start

    packages = ("polars", "pandas", "pyarrow", "scikit-learn")
    print(", ".join(f"{name} {version(name)}" for name in packages), f"on {os.cpu_count()} cores\n")
    with TemporaryDirectory() as folder, closing(Service(Path(folder))) as service:
        service.start()
        if args.only != "one-row":
            print(f"| {args.rows:,} rows | Slopewise | Peer | Speed |\n|---|--:|--:|--:|")
            for name, *sides in contests(service, Path(folder), args.rows):
                ours, peer = np.min([list(map(seconds, sides)) for _ in range(args.repeats)], 0)
                print(f"| {name} | {ours:.2f} s | {peer:.2f} s | {peer / ours:.1f}× |", flush=True)
        if args.only != "bulk":
            one_row(service, clock, args.seconds, rounds=2 * args.repeats - 1)


if __name__ == "__main__":
    main()
