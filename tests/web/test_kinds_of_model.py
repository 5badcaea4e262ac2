"""Each kind of model can be asked for in the form, and is shown in its own terms."""

import re

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.data import public
from tests.web.pages import EXAMPLES

pytestmark = pytest.mark.extended

SEARCH = "Search for curves and interactions"


def figure_of(tab, effect):
    """The weight, relativity or points on an effect's first line, without its sign of times."""
    return tab.card(effect).locator("td.figure").first.text_content().lstrip("× ")


def test_the_search_is_on_until_a_solver_is_picked_or_the_user_decides(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(EXAMPLES / 'houses.csv')['id']}")
    search = tab.page.get_by_role("switch", name=SEARCH)
    expect(search).to_be_checked()
    tab.more_options()
    tab.field("Method").select_option(label="Newton")
    expect(search).not_to_be_checked()
    search.check()
    tab.field("Method").select_option(label="L-BFGS")
    tab.field("Columns in a term").select_option(label="One: curves")
    assert tab.train()["features"] == {"search": True, "search_order": 1}


def test_the_textbook_preset_matches_the_course_and_draws_a_learning_curve(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(public('course/ex1data1.txt'))['id']}")
    tab.press("Textbook gradient descent")
    expect(tab.field("Learning rate")).to_be_focused()
    tab.field("Learning curve").select_option(label="Yes")
    tab.press("Train")
    tab.follow("Open the model")
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    fitted = model["intercept"], model["weights"][0]["weight"]
    assert fitted == pytest.approx((-3.6303, 1.1664), abs=1e-4)
    tab.follow("Training")
    # The API gives half the mean squared error, and the chart the error in the target's units.
    assert [line["y"] for line in tab.traces("Learning curve")] == [
        [np.sqrt(2 * point[rows]) for point in model["learning_curve"]]
        for rows in ("train", "validation")
    ]


def test_a_dated_table_says_how_it_was_scored_and_takes_a_group(service, visit):
    days = np.datetime64("2023-01-01") + np.arange(300)
    rows = [
        {"day": str(day), "shop": f"s{n % 30}", "y": n % 7 + n % 3} for n, day in enumerate(days)
    ]
    model = service.train(service.upload(rows), "y")
    tab = visit(service, f"#/jobs/{model['job_id']}")
    assert model["metrics"]["validation"]["method"] == "forward"
    expect(tab.card("Metrics")).to_contain_text(model["metrics"]["validation"]["summary"])
    tab.follow("Adjust and retrain")
    tab.more_options()
    tab.field("Keep together by").select_option(label="shop")
    assert tab.train()["validation"] == {"method": "auto", "group_by": "shop"}


def test_a_findings_button_fills_its_remedy_into_the_form(service, visit):
    rows = [
        {"x": n % 11, "z": n % 4, "echo": 3 * (n % 11 + n % 7), "y": n % 11 + n % 7}
        for n in range(99)
    ]
    model = service.train(service.upload(rows), "y", seed=3)
    tab = visit(service, f"#/jobs/{model['job_id']}")
    tab.follow("Retrain without echo")
    posted = tab.train()
    assert (posted["features"], posted["seed"]) == ({"exclude": ["echo"]}, 3)


def test_the_words_of_a_text_are_highlighted(service, visit):
    model = service.train(service.upload(EXAMPLES / "messages.csv"), "label")
    [column] = [each["name"] for each in model["inputs"] if each.get("text")]
    [effect] = [
        e for e in service.get(f"/v1/models/{model['id']}/effects")["items"] if e.get("top")
    ]
    strongest = next(iter(effect["top"].values()))[0]
    tab = visit(service, f"#/models/{model['id']}/effects")
    expect(tab.card(effect["name"]).locator("tbody tr").first).to_contain_text(strongest)
    tab.follow("Predict")
    # A letter outside the basic plane takes two places in JavaScript's strings.
    tab.field(column).fill(f"  \N{GRINNING FACE} <b> {strongest}")
    text = tab.card("Prediction").locator(".text")
    expect(text).to_have_text(f"\N{GRINNING FACE} <b> {strongest}")
    expect(text.locator("mark").last).to_have_text(re.compile(f"^{strongest.split()[-1]}$"))


def test_claims_take_an_exposure_and_a_direction_and_give_a_rating_table(service, visit):
    random = np.random.default_rng(0)
    years, age = random.uniform(0.2, 2, 400), random.integers(20, 70, 400)
    claims = random.poisson(years * np.exp(age / 40 - 1))
    lines = (f"{y},{a},{'ab'[a % 2]},{c}" for y, a, c in zip(years, age, claims, strict=True))
    dataset = service.upload("\n".join(["years,age,zone,claims", *lines]))
    tab = visit(service, f"#/datasets/{dataset['id']}")
    tab.page.get_by_role("switch", name=SEARCH).uncheck()
    tab.more_options()
    tab.field("Family").select_option(label="Counts (Poisson)")
    tab.field("Exposure").select_option(label="years")
    tab.page.get_by_text("Direction of effects").click()
    tab.field("Effect of age").select_option(label="Only rises")
    tab.press("Train")
    tab.follow("Open the model")
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    assert (model["family"], model["exposure_column"]) == ("poisson", "years")
    assert model["spec"]["features"]["monotone"] == {"age": "increasing"}
    expect(tab.card("Metrics")).to_contain_text(f"{model['metrics']['validation']['d2']:.3f}")
    url = f"/v1/models/{model['id']}/evaluate"
    curves = service.client.post(url, json={"dataset_id": dataset["id"]}).json()["curves"]
    assert tab.traces("Lift")[0]["y"] == curves["lift"]["share_of_outcome"]
    assert tab.traces("Actual against expected")[0]["y"] == curves["actual_vs_expected"]["actual"]

    tab.follow("Effects")
    [slope] = [weight for weight in model["weights"] if weight["term"] == "age"]
    assert float(figure_of(tab, "age")) == pytest.approx(slope["relativity"], rel=1e-4)


def test_a_threshold_by_cost_a_scorecard_and_a_new_threshold(service, visit):
    tab = visit(service, f"#/datasets/{service.upload(EXAMPLES / 'churn.csv')['id']}")
    tab.page.get_by_role("switch", name=SEARCH).uncheck()
    tab.more_options()
    tab.field("Decide by").select_option(label="The lowest cost")
    tab.field("Cost of a miss").fill("6")
    tab.press("Train")
    tab.follow("Open the model")
    model = service.get(f"/v1/models/{tab.shown_id('models')}")
    assert model["spec"]["threshold"] == {"false_positive": 1, "false_negative": 6}
    expect(tab.card("Metrics")).to_contain_text(f"a probability of {model['threshold']:.1%} up")

    tab.press("Change the threshold")
    tab.field("Threshold").fill("0.4")
    tab.press("Make a version")
    expect(tab.card("Metrics")).to_contain_text("a probability of 40.0% up")

    tab.follow("Effects")
    tab.field("Show as points").check()
    tab.field("Points to double them").fill("40")
    tab.field("Points to double them").blur()
    [months] = [weight["weight"] for weight in model["weights"] if weight["term"] == "months"]
    expect(tab.card("Scorecard")).to_contain_text("40 points")
    largest = max(effect["value"] for effect in model["importance"])
    importance = tab.card("What matters most").locator("tbody td").nth(1).inner_text()
    assert float(importance) == pytest.approx(40 * largest / np.log(2), rel=1e-2)
    assert float(figure_of(tab, "months")) == pytest.approx(-40 * months / np.log(2), rel=1e-2)
    assert "points" in tab.download(lambda: tab.press("Download CSV")).splitlines()[0]
