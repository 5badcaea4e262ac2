"""The printed report, read as its reader would."""

import math
import re
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

from slopewise.engine.printout.points import Points
from slopewise.exports.report import Provenance, digest, illustrated, summarise, to_report
from tests.engine.fits import PLAIN, fit, synthetic
from tests.engine.frames import frame_of, table_of
from tests.engine.prediction.built import random_model
from tests.exports import by_hand
from tests.exports.test_table import PEOPLE, SHORT, records, with_subjects

HOSTILE = "</style></svg><script>alert(1)</script><img src=x>"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self._builder = TreeBuilder()
        self.feed(html)
        self.root = self._builder.close()

    def handle_starttag(self, tag, attributes):
        self._builder.start(tag, dict(attributes))
        if tag == "meta":
            self._builder.end(tag)

    def handle_endtag(self, tag):
        self._builder.end(tag)

    def handle_data(self, data):
        self._builder.data(data)

    @property
    def text(self):
        return words(self.root)


def words(element):
    return "".join(element.itertext())


def rows_of(table):
    headings = list(map(words, table.iter("th")))
    return [dict(zip(headings, map(words, row), strict=True)) for row in table.find("tbody")]


def printed_lines(page, column):
    """The report's tables in the CSV's form, with each relativity as its logarithm."""

    def figure(text):
        value = float(text.replace(",", ""))
        return math.log(value) if column == "Relativity" else value

    lines = [{"weight": figure(re.search(r"Start from the base, (\S+),", page.text)[1])}]
    for article in page.root.iter("article"):
        note = "".join(map(words, article.iterfind("div/p")))
        note = re.sub(r"relativity ([\d.]+\d)", lambda found: f"weight {figure(found[1])}", note)
        for row in rows_of(article.find(".//table")):
            level, slope = row["Line"], row.get("Slope")
            kind = "knot" if slope else "rule" if " is " in level else "level"
            line = {"effect": words(article[0]), "part": 1, "note": note}
            line |= {"level": level.replace(" for ", " × "), "weight": figure(row[column])}
            line |= {
                "kind": kind,
                "slope": figure(slope) if slope not in (None, "", "level") else 0,
            }
            if level == "per unit":
                line |= {"kind": "slope", "times": line["effect"]}
            lines.append(line)
    return lines


@pytest.mark.parametrize(("family", "column"), [("gaussian", "Weight"), ("gamma", "Relativity")])
def test_a_price_worked_by_hand_is_within_a_thousandth_of_the_models(family, column):
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    columns["value"] = np.random.default_rng(1).uniform(1e5, 9e5, len(PEOPLE))
    columns["y"] = columns["y"] * (1 + columns["value"] / 1e6)
    model = fit(columns, family=family, features={"steps": SHORT}).model
    lines = printed_lines(Page(to_report(model)), column)
    prices = model.answers(model.scores(frame_of(columns)))
    for row, price in zip(records(columns), prices, strict=True):
        total = by_hand.total(lines, with_subjects(row))
        assert (math.exp(total) if family == "gamma" else total) == pytest.approx(price, rel=1e-3)


def test_the_worked_row_of_a_scorecard_adds_up_in_whole_points():
    steps = [{"op": "bin", "column": name, "bins": 3} for name in "abc"]
    model = fit(synthetic("binary"), features={"steps": steps}).model
    page = Page(to_report(model, points=Points(whole_points=True)))
    *parts, total = rows_of(page.root.find(".//div[@class='sw-worked']/table"))
    assert sum(int(part["Points"]) for part in parts) == int(total["Points"])
    chance = float(re.search(r"So the probability of 1 is (\S+)%", page.text)[1]) / 100
    assert int(total["Points"]) == pytest.approx(600 + 20 * math.log2((1 / chance - 1) / 50), abs=3)
    assert "answers 1 at 487.1 points or fewer" in page.text


@pytest.mark.parametrize("task", ["regression", "multiclass", "clustering"])
def test_every_kind_of_model_has_a_report_and_users_text_stays_text(task):
    columns = synthetic(task)
    columns[HOSTILE] = np.char.add(columns.pop("kind"), HOSTILE)
    columns[f"a {HOSTILE}"] = columns.pop("a")
    columns["note"] = np.array([f"row {n} is {y} {HOSTILE}" for n, y in enumerate(columns["y"])])
    spec = {"target": "y", "description": HOSTILE}
    if task == "clustering":
        spec |= {"target": None, "task": task, "clusters": {"k": 2}}
        del columns["note"]
    model = fit(columns, **spec).model
    page = Page(to_report(model, spec, provenance=Provenance(HOSTILE, 1, dataset=HOSTILE)))
    assert len(page.root.findall(".//section")) == 6
    assert len(page.root.findall(".//article")) == len(page.root.findall(".//article//svg")) >= 3
    for shown in (page, Page(digest(model, effects=9))):
        assert HOSTILE in shown.text
        assert {"script", "img", "a", "link"}.isdisjoint(node.tag for node in shown.root.iter())


@pytest.mark.parametrize("outputs", [1, 3, 9])
def test_every_kind_of_term_can_be_drawn(outputs):
    classes = {"task": "classification", "classes": tuple(range(outputs))} if outputs > 1 else {}
    model = random_model(np.random.default_rng(0), outputs).model_copy(update=classes)
    assert not re.search(r"\b(nan|inf)\b", to_report(model).replace("inf)", "").replace("-inf", ""))
    for effect in illustrated(model, None, limit=99, offset=0).items:
        rows = Page(effect.html).root.findall(".//tr[@data-line]")
        assert [words(row[0]) for row in rows] == [line.text for line in effect.lines]


def view_of(model, name):
    items = illustrated(model, None, limit=99, offset=0).items
    return Page(next(effect.html for effect in items if effect.name == name))


def test_a_number_and_a_category_get_a_line_for_each_level():
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    model = fit(columns, features={"steps": SHORT}).model
    view = view_of(model, "smoker × bmi")
    assert len(view.root.findall(".//polyline")) == 2
    assert list(map(words, view.root.find(".//figcaption"))) == ["smoker: no", "smoker: yes"]
    assert (
        summarise(model)
        .drivers[0]
        .startswith("smoker × bmi: where smoker is yes and bmi is 30 or more, the prediction is 1")
    )


def test_a_map_is_drawn_only_where_there_are_rows():
    x = np.linspace(0, 1, 500)
    columns = {"x": x, "z": x + 0.01 * np.sin(99 * x), "y": x**2}
    steps = [{"op": "product", "columns": ["x", "z"]}]
    model = fit(table_of(columns), features={"steps": steps}, **PLAIN).model
    cells = view_of(model, "x × z").root.findall(".//rect")
    across, down = np.array([[float(cell.get("x")), float(cell.get("y"))] for cell in cells]).T
    assert len(cells) >= 24
    assert np.corrcoef(across, down)[0, 1] < -0.99
