"""Figures reach the reader as people write them, and pictures show only what rows support."""

import math
import re

import pytest
from playwright.sync_api import expect

from tests.data import public
from tests.service import LINE
from tests.web.pages import EXAMPLES, PHONE

pytestmark = pytest.mark.extended


def test_the_words_of_a_harmless_message_are_pale(service, visit):
    model = service.train(service.upload(public("text/sms_spam.csv.gz")), "label")
    harmless = "Your brother is a genius"
    [answer] = service.predict(model["id"], [{"text": harmless}], explain=True)
    in_all = sum(word["contribution"] for word in answer["words"])
    assert in_all == pytest.approx(answer["contributions"]["text"])

    tab = visit(service, f"#/models/{model['id']}/predict")

    def spam_paint(message):
        tab.field("text").fill(message)
        expect(tab.page.locator(".text")).to_have_text(message)
        script = "marks => marks.map(mark => Number(mark.style.getPropertyValue('--share')))"
        return tab.page.locator(".text mark.up").evaluate_all(script)

    assert sum(share > 0.5 for share in spam_paint(harmless)) <= 1
    assert max(spam_paint("Claim your free prize now, txt WIN to 80086")) == 1


def test_times_and_durations_are_written_as_people_do_and_a_slip_is_caught(service, visit):
    rows = [(480 + n * 37 % 720, 20 + n * 13 % 170, n % 9) for n in range(200)]
    lines = (f"{t // 60}:{t % 60:02},{d // 60}h {d % 60}m,{x},{t + d + x}\n" for t, d, x in rows)
    dataset = service.upload("start,length,size,y\n" + "".join(lines))
    model = service.train(dataset, "y", family="gaussian")
    tab = visit(service, f"#/datasets/{dataset['id']}")
    expect(tab.card("Rows").locator("tbody td")).to_contain_text(["08:00", "0:20:00"])

    tab.open(f"#/models/{model['id']}")
    expect(tab.chart("Fitted line").locator(".xtick").first).to_have_text(re.compile(r"\d\d:\d\d"))
    tab.follow("Predict")
    expect(tab.field("start")).to_have_value(re.compile(r"^\d\d:\d\d"))
    for name, text in {"start": "14:30", "length": "1h 5m", "size": "3"}.items():
        tab.field(name).fill(text)
    [expected] = service.predict(model["id"], [{"start": 52_200, "length": 3_900, "size": 3}])
    expect(tab.page.locator(".answer")).to_have_text(f"{expected['value']:.4g}")

    tab.field("size").fill("70-")
    tab.field("start").fill("1430")
    errors = tab.card("Inputs").get_by_role("alert")
    expect(errors).to_have_text([re.compile("Write a time"), re.compile("Write a number")])
    expect(tab.card("Prediction")).to_contain_text("Correct start and size")

    tab.follow("Effects")
    tab.press("Edit per minute")
    assert float(tab.field("Weight").input_value()) == pytest.approx(1, abs=0.05)
    tab.field("Weight").fill("3")
    tab.confirm("Make a version")
    expect(tab.card("length").get_by_role("row", name="(fixed)")).to_contain_text("+3.0")


def test_a_duration_is_predicted_weighed_sliced_and_edited_as_one(service, visit):
    rows = [(480 + n * 37 % 720, 20 + n * 13 % 170) for n in range(200)]
    lines = (
        f"{t // 60}:{t % 60:02},{d // 60}h {d % 60}m,{d // 30}h {d % 30 * 2}m\n" for t, d in rows
    )
    dataset = service.upload("start,out,both\n" + "".join(lines))
    steps = [
        {"op": "curve", "column": "out", "knots": [1_200, 3_600, 11_400]},
        {"op": "rule", "when": [{"column": "start", "at_least": 52_200}]},
    ]
    exact = {"family": "gaussian", "penalty": {"strength": 0}}
    model = service.train(dataset, "both", features={"steps": steps}, **exact)
    tab = visit(service, f"#/models/{model['id']}")
    expect(tab.card("What drives it?")).to_contain_text(re.compile(r"is \d:\d\d:\d\d higher"))
    expect(tab.card("Metrics")).to_contain_text(re.compile(r"Baseline 1:\d\d:\d\d"))
    for name in ("Fitted line", "Predicted against actual"):
        expect(tab.chart(name).locator(".ytick").first).to_have_text(re.compile(r"\d:00:00"))

    tab.follow("Predict")
    tab.field("out").fill("1h 5m")
    expect(tab.page.locator(".answer")).to_have_text("2:10:00")
    tab.follow("Weights")
    expect(tab.card("Weights")).to_contain_text("ramp(out, 0:20:00, 1:00:00)")
    expect(tab.card("Recipe")).to_contain_text("start is at least 14:30")
    tab.open(f"#/models/{model['id']}/evaluate?dataset={dataset['id']}&by=start")
    expect(tab.card("By start")).to_contain_text(re.compile(r"09:[\d:]+ to before 10:"))

    tab.follow("Effects")
    tab.press("Edit at 1:00:00")
    expect(tab.field("To")).to_have_value("1:00:00")
    tab.field("To").fill("1h 15m")
    tab.confirm("Make a version")
    expect(tab.card("Edits")).to_contain_text("at 1:00:00 to 1:15:00")


@pytest.fixture(scope="module")
def trips(service):
    """A duration that depends on a time of day and on a carrier."""
    rows = [(480 + n * 37 % 720, "abc"[n % 3]) for n in range(300)]
    took = (60 + t // 60 + 30 * (t >= 870 and c == "b") - 20 * (c == "c") for t, c in rows)
    lines = (
        f"{t // 60}:{t % 60:02},{c},{m // 60}h {m % 60}m\n"
        for (t, c), m in zip(rows, took, strict=True)
    )
    late = [{"column": "start", "at_least": 52_200}, {"column": "carrier", "in": ["b"]}]
    steps = [{"op": "rule", "when": late}, {"op": "merge", "column": "carrier", "levels": []}]
    dataset = service.upload("start,carrier,took\n" + "".join(lines))
    return service.train(dataset, "took", family="gaussian", features={"steps": steps})


def test_a_time_targets_weights_axes_and_scored_files_are_times(service, visit, trips):
    tab = visit(service, f"#/models/{trips['id']}/weights")
    tab.press("Show 3 more")
    rule = tab.card("Weights").get_by_role("row", name="start is 14:30 or later × carrier=b")
    expect(rule).to_contain_text(re.compile("0:(29:5|30:0)"))
    expect(tab.card("Weights")).to_contain_text("start, per hour")
    expect(tab.card("Weights")).not_to_contain_text("seconds")
    expect(tab.card("Recipe").get_by_role("row", name="Keep carrier")).to_be_visible()

    tab.follow("Training")
    expect(tab.card("Fit")).to_contain_text(re.compile(r"Typical error[\d.]+ s"))
    for name in ("Validation loss by penalty strength", "Weights by penalty strength"):
        expect(tab.chart(name).locator(".ytick").first).to_have_text(re.compile(r"\d:\d\d:\d\d"))
        expect(tab.chart(name).locator(".xtick text:visible")).to_have_count(2)

    tab.follow("Predict")
    scored = tab.download(lambda: tab.give_file(b"start,carrier\n10:00,a\n"))
    assert re.match(r"10:00,a,1:(09|10):\d\d,", scored.splitlines()[1])


def test_times_in_steps_and_edits_are_typed_as_times_and_sent_as_seconds(service, visit, trips):
    tab = visit(service, f"#/datasets/{trips['dataset_id']}?model={trips['id']}&recipe")
    tab.more_options()
    steps = tab.field("Steps, in order")
    assert '"at_least":"14:30"' in steps.input_value()
    steps.fill(steps.input_value().replace("14:30", "15:05"))
    assert tab.train()["features"]["steps"][0]["when"][0]["at_least"] == 54_300

    tab.open(f"#/models/{trips['id']}/effects")
    tab.press("Edit c")
    expect(tab.field("Weight")).to_have_value(re.compile(r"-0:(19|20):\d\d"))
    tab.field("Weight").fill("-0:15:00")
    with tab.page.expect_request("**/v1/jobs") as posted:
        tab.confirm("Make a version")
    assert posted.value.post_data_json["edits"][-1]["weight"] == -900


def test_large_costs_small_numbers_and_edges_are_written_for_a_reader(service, visit):
    script = """async () => {
        const { compact, meanWriterOf, number } = await import("./static/lib/format.js");
        const { subjectOf, termText } = await import("./static/lib/steps.js");
        const inputs = [{name: "x", type: "number"}, {name: "day", type: "datetime"}];
        const stars = [...inputs, {name: "hotel", type: "category", levels: ["5*"]}];
        const when = [{column: "x", below: -118.35}, {column: "day", at_least: 86400}];
        return [
            compact(922289614), compact(4.477), number(3.43e-6), number(-3.43e-8),
            subjectOf({when}, inputs), termText("hotel=5**x=[1, 2)", stars),
            termText("ramp(x, 4.24, 0.8461538461538461)", inputs),
            termText("x*day", inputs), termText("note~a*b", [{name: "note", text: true}]),
            meanWriterOf({duration: true})(6582.504),
        ];
    }"""
    assert visit(service).page.evaluate(script) == [
        "922.3M",
        "4.477",
        "0.00000343",
        "\N{MINUS SIGN}3.43\xa0×\xa010⁻⁸",
        "x is below -118.35, and day is at least 1970-01-02",
        "hotel=5**x is 1 to under 2",
        "ramp(x, 4.24, 0.846)",
        "x × day",
        "note~a*b",
        "1:49:43",
    ]


def test_a_model_of_text_gives_no_answer_until_there_is_one_to_read(service, visit):
    model = service.train(service.upload(EXAMPLES / "messages.csv"), "label")
    tab = visit(service, f"#/models/{model['id']}/predict")
    expect(tab.card("Prediction")).to_contain_text("Type a text to see a prediction.")
    expect(tab.card("Inputs").locator("details")).to_contain_text("Type a text to see the command.")
    tab.card("Inputs").get_by_role("textbox").fill("See you at lunch")
    expect(tab.page.locator(".answer")).to_be_visible()
    expect(tab.card("Prediction").locator("h3")).to_have_text(["Words"])
    expect(tab.field("Reasons")).to_have_count(0)


def test_effects_that_multiply_are_explained_as_factors_and_reported_on_a_phone(service, visit):
    model = service.train(service.upload(EXAMPLES / "houses.csv"), "price", family="gamma")
    row = {"area": 150, "rooms": 3, "city": "Paris"}
    [expected] = service.predict(model["id"], [row], explain=True)
    tab = visit(service, f"#/models/{model['id']}/predict", viewport=PHONE)
    tab.field("area").fill("150")
    factor = math.exp(expected["contributions"]["area"])
    expect(tab.card("Prediction").get_by_role("row", name="area")).to_contain_text(f"×{factor:.3f}")

    report = tab.download(lambda: tab.press("Report"))
    tab.page.goto("about:blank")
    tab.page.set_content(report)
    assert tab.page.evaluate("document.documentElement.scrollWidth") == PHONE["width"]


def test_californias_line_stays_on_land(service, visit):
    table = public("tables/california_housing.csv")
    model = service.train(service.upload(table), "median_house_value", family="gaussian")
    line = visit(service, f"#/models/{model['id']}?x=latitude").traces("Fitted line")[2]
    drawn = [(x, y) for x, y in zip(line["x"], line["y"], strict=True) if x is not None]
    # At the typical longitude the state runs from the coast at 33.7° north to Nevada at 38°.
    assert 33.5 < min(drawn)[0] < max(drawn)[0] < 38
    assert 0 < min(y for _, y in drawn) < max(y for _, y in drawn) < 500_001


def test_compared_runs_show_their_targets_and_failures_on_a_phone(service, visit):
    dataset = service.upload(LINE)
    service.train(dataset, "x")
    service.finish(service.start_job(dataset, "y", solver={"learning_rate": 1000}))
    tab = visit(service, f"#/compare?dataset={dataset['id']}", viewport=PHONE)
    expect(tab.card("Runs on this dataset").locator("tbody tr")).to_contain_text(
        [re.compile("Predicts y.*Failed", re.S), "Predicts x"], use_inner_text=True
    )


def test_a_threshold_is_previewed_and_what_it_makes_unknown_is_explained(service, visit):
    dataset = service.upload(EXAMPLES / "churn.csv")
    model = service.train(dataset, "churned")
    tab = visit(service, f"#/models/{model['id']}")
    tab.press("Change the threshold")
    tab.field("Threshold").fill("0.2")
    new = tab.dialog.locator("tbody td:last-child")
    expect(new).to_have_count(4)
    recall = model["metrics"]["validation"]["recall"]
    expect(tab.dialog).to_contain_text(f"On unseen rows it now catches {recall:.1%}")
    caught, _, precision, accuracy = (float(text[:-1]) / 100 for text in new.all_text_contents())
    tab.confirm("Make a version")
    expect(tab.card("Metrics")).to_contain_text("accuracy, precision and recall are not known")
    expect(tab.card("Metrics")).not_to_contain_text("\N{EN DASH}")

    url = f"/v1/models/{tab.shown_id('models')}/evaluate"
    actual = service.client.post(url, json={"dataset_id": dataset["id"]}).json()["metrics"]
    assert (caught, precision, accuracy) == pytest.approx(
        [actual[name] for name in ("recall", "precision", "accuracy")], abs=0.015
    )


def test_the_services_messages_lose_their_json_field_names_and_exponents(service, visit):
    script = """async text => {
        const { h } = await import("./static/lib/dom.js");
        return h("p", (await import("./static/ui/states.js")).prose(text)).textContent;
    }"""
    said = {
        "It is off by 4.42e+04 where '1e+05' is.": "It is off by 44,200 where '1e+05' is.",
        'Set the option `missing` to ["-200", "-9"].': "Set the option Also missing to -200; -9.",
        "It is rmse 53,257, r2 0.79 for 'r2 1'.": "It is RMSE 53,257, R² 0.79 for 'r2 1'.",
        "So put it in `features.exclude`.": "So untick it in Inputs.",
        "It gets a term, unless the option `types` calls the column a number.": "It gets a term.",
        'Try `solver.learning_rate` 1, or "auto".': "Try Learning rate 1, or “Automatic”.",
        'Set `class_weight` to "balanced".': "Set Class weights to “Balanced”.",
        'So set it to "f1", or to what mistakes cost, as in {"false_positive": 1}.': (
            "So decide by “The best F1” or “The lowest cost”."
        ),
    }
    page = visit(service).page
    assert {text: page.evaluate(script, text) for text in said} == said


def test_a_small_change_keeps_its_sign(service, visit):
    script = """async shares => {
        const { signedPercent } = await import("./static/lib/format.js");
        return shares.map((share) => signedPercent(share).replace("\\u2212", "-"));
    }"""
    written = visit(service).page.evaluate(script, [0.164, -0.0004, 0.00002, 1e-9, 0])
    assert written == ["+16.4%", "-0.04%", "+0.002%", "0.0%", "0.0%"]


def test_slices_say_what_they_measure_and_claim_no_test_that_was_not_made(service, visit):
    dataset = service.upload(EXAMPLES / "churn.csv")
    model = service.train(dataset, "churned")
    tab = visit(service, f"#/models/{model['id']}/evaluate?dataset={dataset['id']}&by=churned")
    note = tab.card("By churned").locator("header p")
    expect(note).to_contain_text(f"are the share of “{model['positive_class']}”")
    expect(note).to_contain_text("bound to be off, so none of these is marked")


def test_clips_that_were_tested_together_show_one_saving(service, visit):
    rows = [{"a": n, "b": n % 7, "y": n + n % 7 + n % 3} for n in range(60)]
    steps = [{"op": "clip", "column": name, "gain": 0.012} for name in "ab"]
    model = service.train(service.upload(rows), "y", features={"steps": steps})
    tab = visit(service, f"#/models/{model['id']}/weights")
    savings = tab.card("Recipe").get_by_role("row", name="Clip").locator("td:last-child")
    expect(savings).to_have_text(["2.4%by 2 clips", "shared"])


def test_a_threshold_that_gives_up_accuracy_is_not_listed_by_it(service, visit):
    rows = [{"x": n % 10, "y": "bad" if n % 10 > 5 and n % 3 == 0 else "good"} for n in range(300)]
    model = service.train(
        service.upload(rows), "y", positive_class="bad", threshold=0.15, name="loans"
    )
    assert model["metrics"]["validation"]["accuracy"] < model["metrics"]["baseline"]["accuracy"]
    tab = visit(service, "#/models")
    listed = tab.page.get_by_role("row", name=model["name"]).first
    expect(listed).to_contain_text(f"ROC AUC {model['metrics']['validation']['roc_auc']:.3f}")


def test_a_ramps_ends_keep_the_digits_that_its_width_can_feel(service, visit):
    script = """async terms => {
        const { termText } = await import("./static/lib/steps.js");
        return terms.map(term => termText(term, []));
    }"""
    terms = [f"ramp(x, 2.33, {9 / 13})", "ramp(x, 30.000000001, 30.000000002)"]
    shown = visit(service).page.evaluate(script, terms)
    assert shown == ["ramp(x, 2.33, 0.6923)", "ramp(x, 30.000000001, 30.000000002)"]
