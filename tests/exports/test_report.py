"""The printed report, read as its reader would."""

import math
import re
from functools import reduce
from html.parser import HTMLParser
from xml.etree.ElementTree import TreeBuilder

import numpy as np
import pytest

from slopewise.documents import Finding
from slopewise.engine.printout.notation import Notation
from slopewise.engine.printout.points import Points
from slopewise.exports.report import Provenance, digest, illustrated, summarise, svg, to_report
from slopewise.exports.report.figures import number, percent
from slopewise.exports.table import to_table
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
    assert "answers 1 at 487 points or fewer" in page.text
    assert "answers 1 at 487.1 points or fewer" in Page(to_report(model, points=Points())).text
    largest = rows_of(page.root.find(".//div[@class='ranking']/table"))[0]
    in_points = model.importance[0].value * 20 / math.log(2)
    assert float(largest["Importance"]) == pytest.approx(in_points, rel=0.01)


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


def test_a_cell_of_no_effect_is_painted_as_neither_raised_nor_lowered():
    x, z = np.random.default_rng(0).uniform(0, 1, (2, 900))
    corner = [{"column": "x", "at_least": 0.5}, {"column": "z", "at_least": 0.5}]
    columns = {"x": x, "z": z, "y": x + 5 * ((x >= 0.5) & (z >= 0.5))}
    model = fit(columns, features={"steps": [{"op": "rule", "when": corner}]}, **PLAIN).model
    cells = view_of(model, "x × z").root.findall(".//rect")
    painted = {(cell.get("class"), words(cell)) for cell in cells}
    assert painted == {("none", "0"), ("up", "+5")}


def test_rules_on_one_ratio_share_one_note_on_division_by_zero():
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    ratio = {"column": "debt", "over": "income"}
    smoker = {"column": "smoker", "in": ["yes"]}
    steps = [
        {"op": "rule", "when": [smoker, ratio | {"from": start, "to": end}]}
        for start, end in ((1, 2), (4, 3))
    ]
    model = fit(columns, features={"steps": [SHORT[0], *steps]}).model
    assert re.findall(r"Where [^.]* is undefined.*?\.(?!\d)", Page(to_report(model)).text) == [
        "Where debt divided by income is undefined, a condition on it is not met."
    ]
    # With no income, the rules must leave a smoker's score as it is for anyone else.
    rows = {"smoker": np.array(["yes", "no"]), "debt": np.full(2, 3.0), "income": np.zeros(2)}
    smoking, other = model.scores(frame_of(rows))
    assert smoking == pytest.approx(other)


def test_a_ramps_ends_keep_only_the_digits_that_its_width_can_feel():
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    broad = {"column": "debt", "from": 4.24, "to": 24 / 13}
    narrow = {"column": "bmi", "from": 30.000000001, "to": 30.000000002}
    model = fit(columns, features={"steps": [{"op": "rule", "when": [broad, narrow]}]}).model
    text = Page(to_report(model)).text
    assert "debt is 1.846 or less (phased in from 4.24)" in text
    assert "debt is 1.8461538 or less (phased in from 4.24)" in "".join(to_table(model))
    assert "bmi is 30.000000002 or more (phased in from 30.000000001)" in text


def test_a_band_that_starts_at_the_largest_value_can_be_seen():
    n = np.arange(400)
    columns = {"flag": n % 2 * 1.0, "years": n % 7 * 1.0, "y": n % 2 + 3.0 * (n % 7 == 6)}
    steps = [
        {"op": "bin", "column": "flag", "edges": [1]},
        {"op": "bin", "column": "years", "edges": [3, 6]},
    ]
    model = fit(columns, features={"steps": steps}).model
    assert len(view_of(model, "flag").root.findall(".//rect")) == 2
    line = view_of(model, "years").root.find(".//polyline").get("points")
    points = np.array([point.split(",") for point in line.split()], float)
    highest = points[points[:, 1] == points[:, 1].min(), 0]
    assert np.ptp(highest) > 10


@pytest.mark.parametrize(
    ("low", "high", "most", "labels"),
    [(-2.8, -1e-16, 5, ["-2", "-1", "0"]), (130e3, 290e3, 3, ["150k", "200k", "250k"])],
)
def test_an_axis_has_two_ticks_or_more_and_one_at_an_end_that_is_round(low, high, most, labels):
    side = svg.numbered_side("", np.array([low, high]), most=most)
    assert [label for _, label in side.ticks] == labels


def test_a_long_tick_keeps_its_sign_inside_the_chart():
    x = np.array([0.0, 1.0])
    series = svg.Series("", x, -40_000 - 30_000 * x, Notation("duration"))
    chart = svg.line_chart("", svg.numbered_side("x", x), "Weight", [series], ())
    [tick] = [text for text in chart.iter("text") if words(text) == "-12:00:00"]
    assert float(tick.get("x")) > 6 * len("-12:00:00")


def test_figures_are_written_as_the_pages_write_them():
    assert (number(3.43e-6), number(-3.43e-8), number(2e15)) == (
        "0.00000343",
        "-3.43 × 10⁻⁸",
        "2 × 10¹⁵",
    )
    assert percent(0.7615) == "76.2%"
    model = fit(synthetic("regression")).model
    baseline = model.metrics.baseline.model_copy(update={"r2": -3.985e-7})
    metrics = model.metrics.model_copy(update={"baseline": baseline})
    page = Page(to_report(model.model_copy(update={"metrics": metrics})))
    [r2] = [row for row in rows_of(page.root.findall(".//table")[1]) if row["Measure"] == "R²"]
    assert r2["One answer for all"] == "0"


def seconds_in(text):
    """Reads `+1:05:00.5` or `-12.4 s`."""
    parts = map(float, text.strip("+- s").split(":"))
    return (-1 if text.startswith("-") else 1) * reduce(lambda a, b: 60 * a + b, parts)


@pytest.mark.parametrize("clock", ["duration", "time_of_day"])
def test_a_target_that_is_a_time_is_worked_by_hand_in_times(clock):
    columns = {name: PEOPLE[name].to_numpy() for name in PEOPLE}
    model = fit(columns, family="gaussian", features={"steps": SHORT}).model
    timed = Page(to_report(model.model_copy(update={"target_clock": clock})))
    plain = Page(to_report(model))
    times, numbers = (
        [row["Weight"] for row in rows_of(page.root.find(".//div[@class='sw-worked']/table"))]
        for page in (timed, plain)
    )
    assert all(re.fullmatch(r"0|[-+]?(\d+:\d\d(:[\d.]+)?|[\d.]+ s)", text) for text in times)
    assert list(map(seconds_in, times)) == [float(text.replace(",", "")) for text in numbers]
    assert re.search(r"So the model predicts \d+:\d\d", timed.text)
    assert "seconds" not in timed.text


def test_among_many_small_levels_the_summary_names_the_extremes():
    level = np.arange(3_000) % 300
    columns = {"day": np.char.add("d", level.astype(str)), "y": level + np.sin(np.arange(3_000))}
    assert "for “d299” than for “d0”" in summarise(fit(columns, **PLAIN).model).drivers[0]


def test_a_table_of_many_classes_is_measured_from_an_average_row_as_its_chart_is():
    x = np.random.default_rng(0).uniform(0, 8, 800)
    columns = {"x": x, "y": np.array(list("ABCDEFGH"))[x.astype(int)]}
    steps = [{"op": "curve", "column": "x", "knots": [0, 4, 8]}]
    model = fit(columns, features={"steps": steps}, penalty={"strength": 0.01}).model
    view = view_of(model, "x")
    first, *_, last = rows_of(view.root.find(".//table"))
    assert (first["Raises most"][:3], last["Raises most"][:3]) == ("A +", "H +")
    scores = model.scores(frame_of({"x": np.r_[0, x]}))
    rise = scores[0, 0] - scores[1:, 0].mean()
    assert float(first["Raises most"][2:]) == pytest.approx(rise, rel=0.01)
    assert int(first["Rows up to next"]) == (x < 4).sum()
    assert "slope" not in view.text
    assert "so they differ there by a constant" in Page(to_report(model)).text
    assert "Its probability is e^total, as a share" in Page(to_report(model)).text
    assert re.search(r"next highest total is \S+, for [CDEF]\.", Page(to_report(model)).text)


def test_a_narrow_band_of_many_rows_gets_a_bar():
    density = 10 ** np.random.default_rng(0).uniform(0, 4.4, 900)
    steps = [{"op": "bin", "column": "density", "edges": [60, 600]}]
    model = fit({"density": density, "y": np.log(density) - 1}, features={"steps": steps}).model
    labels = view_of(model, "density").root.findall(".//text/title")
    assert list(map(words, labels)) == ["under 60", "60 to under 600", "600 or more"]


def test_the_summary_names_both_columns_of_a_cell():
    a, b = np.random.default_rng(0).choice(["p", "q"], (2, 400))
    columns = {"a": a, "b": b, "y": 9.0 * ((a == "p") == (b == "p")) + np.sin(np.arange(400))}
    model = fit(columns, features={"steps": [{"op": "cross", "columns": ["a", "b"]}]}).model
    place = "where a is “[pq]” and b is “[pq]”"
    assert re.search(f"higher {place} than {place}", summarise(model).drivers[0])


def test_the_summary_says_why_a_low_threshold_is_right_less_often():
    columns = synthetic("regression")
    columns["y"] = (columns["y"] > np.quantile(columns["y"], 0.9)) * 1.0
    columns["a"] = columns["a"] + 60 * np.sin(np.arange(300))
    low, usual = (fit(columns, threshold=x).model for x in (0.12, 0.5))
    assert f"order {percent(low.metrics.validation.roc_auc)} of" in summarise(low).quality[0]
    assert "not set for accuracy" in summarise(low).quality[2]
    assert f"right {percent(low.metrics.validation.accuracy)} of" in summarise(low).quality[2]
    assert "not set for accuracy" not in " ".join(summarise(usual).quality)


def test_a_falling_slope_is_subtracted_and_a_findings_metrics_are_named():
    x = np.arange(100.0)
    steps = [{"op": "curve", "column": "x", "knots": [0, 99]}]
    model = fit({"x": x, "y": 50 - 2 * x}, features={"steps": steps}, **PLAIN).model
    finding = Finding(code="dependent_rows", message="It is rmse 5, r2 0.7 for 'r2 1'.")
    text = Page(to_report(model.model_copy(update={"findings": (finding,)}))).text
    assert re.search(r"0 - 2\.0* × \d", text)
    assert "It is RMSE 5, R² 0.7 for 'r2 1'." in text


def test_the_limits_say_how_far_ahead_a_date_carries_no_warning():
    days = np.arange("2020-01-01", "2021-01-01", dtype="M8[D]")
    model = fit({"day": days.astype("M8[s]"), "y": np.sin(np.arange(366) / 9)}).model
    dated = {"type": "datetime", "horizon": 31 * 86_400}
    inputs = [column.model_copy(update=dated) for column in model.inputs]
    text = Page(to_report(model.model_copy(update={"inputs": inputs}))).text
    assert "A later day is expected, though, and carries no warning up to 2021-01-31," in text


def test_labels_that_would_overprint_are_thinned_evenly():
    across = svg.labelled_side("x", [f"long level {n}" for n in range(5)], 5, 12)
    chart = svg.line_chart("", across, "Weight", [svg.Series("", np.arange(5.0), np.arange(5.0))])
    labels = chart.findall(".//text[@class='middle']")
    assert list(map(words, labels)) == ["long level 0", "long level 2", "long level 4"]


def test_a_map_of_whole_numbers_has_one_cell_for_each_pair_of_values():
    x, z = np.random.default_rng(0).integers(1, [[8], [5]], (2, 2_000)) * 1.0
    steps = [{"op": "product", "columns": ["x", "z"]}]
    model = fit({"x": x, "z": z, "y": x * z}, features={"steps": steps}, **PLAIN).model
    cells = view_of(model, "x × z").root.findall(".//rect")
    rises = np.array([float(words(cell)) for cell in cells]).reshape(7, 4)
    assert rises - rises[0, 0] == pytest.approx(np.outer(range(1, 8), range(1, 5)) - 1, abs=0.1)
    lefts = sorted({float(cell.get("x")) for cell in cells})
    assert np.diff(lefts) == pytest.approx(float(cells[0].get("width")), abs=0.6)


def test_a_mean_and_a_range_keep_the_digits_that_tell_rows_apart():
    x = np.arange(1, 302) / 7
    columns = {"x": x, "year": 2000 + x[::-1] ** 2 / 300, "y": np.sin(x) + x}
    model = fit(columns, **PLAIN).model
    text = Page(to_report(model)).text
    assert "A missing x counts as 21.57." in text
    assert "A missing year counts as 2002.065." in text
    assert "0.143 to 43" in text
    assert "Take a row where x is 21.57;" in text
    assert "A missing x counts as 21.571429." in "".join(to_table(model))


@pytest.mark.parametrize(
    ("message", "shown"),
    [
        (
            "So list it in `features.columns`.",
            "So tick it under Inputs and turn on Use exactly the ticked columns.",
        ),
        ("So put all of them in `features.exclude`.", "So untick all of them in Inputs."),
        ("Raise `penalty.strength`, or add rows.", "Raise the penalty's Strength, or add rows."),
        ("Use `validation.group_by` or `order_by`.", "Use Keep together by or In the order of."),
    ],
)
def test_a_finding_names_the_forms_settings_in_a_report_and_the_specs_in_a_notebook(message, shown):
    findings = (Finding(code="identifier", message=message),)
    model = fit(synthetic("regression"), **PLAIN).model.model_copy(update={"findings": findings})
    assert shown in Page(to_report(model)).text
    assert message.replace("`", "") in Page(digest(model)).text


def test_the_worked_row_uses_only_effects_that_every_report_prints():
    values = np.random.default_rng(0).normal(size=(23, 200))
    columns = {f"x{n}": x for n, x in enumerate(values)} | {"y": np.arange(1, 24) @ values}
    page = Page(to_report(fit(columns, **PLAIN).model))
    _, *worked, rest, _ = rows_of(page.root.find(".//div[@class='sw-worked']/table"))
    charted = [words(x[0]) for x in page.root.iter("article") if x.find(".//svg") is not None]
    assert [row["Effect"] for row in worked] == charted
    assert rest["Effect"] == "The other 3 effects"


def test_a_bar_of_merged_levels_names_them_all_on_two_lines():
    bars = [svg.Bar("Credit card (automatic) or Mailed check", 1, "+1"), svg.Bar("Cash", 2, "+2")]
    lines = svg.bar_chart("", bars, 0).findall(".//tspan")
    assert list(map(words, lines)) == ["Credit card (automatic)", "or Mailed check", "Cash"]
    assert min(np.diff([float(line.get("y")) for line in lines])) >= 12
