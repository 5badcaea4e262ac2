"""Free text as terms: what counts as text, what is stored of it, and what it predicts."""

import itertools
import json
import math
from collections import Counter

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic import ValidationError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression

from slopewise.engine.data.blocks import LocalExecutor
from slopewise.engine.data.table import MemoryTable
from slopewise.engine.inspection.effects import effects
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.inspection.integrity import check_integrity
from slopewise.engine.inspection.weights import Listing
from slopewise.engine.model import Model
from slopewise.engine.plan import plan_training
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.engine.spec import Limits, Spec
from slopewise.engine.terms.tokens import MOST_CHARACTERS, fold_text, folded_places, text_terms
from slopewise.engine.terms.words import Vocabulary, common_terms
from slopewise.engine.train import train
from slopewise.errors import InvalidInputError
from tests.engine.fits import fit, public_table
from tests.engine.frames import frame_of, table_of
from tests.engine.texts import ODD_TEXTS, reviews

FEW_WORDS = {"op": "words", "column": "review", "units": ["words"], "max_terms": 30}


@pytest.fixture(scope="module")
def result():
    columns, mood = reviews(400)
    return fit(columns | {"y": np.where(mood > 0, "good", "bad")})


def is_text(values):
    table = table_of(
        {"c": values, "x": np.arange(len(values)) % 7, "y": np.arange(len(values)) % 2}
    )
    return "c" in plan_training(Spec(target="y"), table).roles.texts


@pytest.mark.parametrize(
    ("pattern", "kinds", "expected"),
    [
        ("parcel {} never arrived at all", 200, True),
        ("parcel {} never arrived at all", 70, True),
        ("送餐太慢了味道一般{}", 200, True),
        ("とても美味しかったです{}", 200, True),
        ("посылка {} так и не пришла", 200, True),
        ("ཟ་མ་འདི་ཞིམ་པོ་འདུག {}", 200, True),
        ("ምግቡ፡በጣም፡ጣፋጭ፡ነው፡ {}", 200, True),
        ("ལྷ་ས {}", 60, False),
        ("Bank transfer by standing order {}", 4, False),
        ("New York {}", 60, False),
        ("INV-{}-A7", 200, False),
        ("AB {} 12X C9", 200, False),
        ("https://example.com/some/long/path/to-a-page?id={}", 200, False),
        ("user{}@example.com", 200, False),
    ],
)
def test_text_is_told_from_keys_and_labels(pattern, kinds, expected):
    assert is_text([pattern.format(row % kinds) for row in range(200)]) == expected


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Don\u2019t PAY £5!", ["don't", "pay", "£", "5", "!"]),
        ("\uff26\uff32\uff25\uff25 Straße", ["free", "strasse"]),
        ("好吃OK", ["好", "吃", "ok"]),
        ("बहुत अच्छा।", ["बहुत", "अच्छा", "।"]),
    ],
)
def test_words_are_found_in_any_script(text, words):
    pairs = [f"{first} {second}" for first, second in itertools.pairwise(words)]
    assert text_terms(text, "words") == words + pairs


@pytest.mark.parametrize("unit", ["words", "characters", "tags"])
@pytest.mark.parametrize(
    ("one", "other"),
    [("ｶﾞﾊﾞ", "ガバ"), ("İYİ", "iyi"), ("IŞIK", "\u0131ş\u0131k"), ("በጣም፡ጥሩ", "በጣም ጥሩ")],
)
def test_two_spellings_are_one_word_except_to_a_stored_model(unit, one, other):
    assert text_terms(one, unit) == text_terms(other, unit)
    assert text_terms(one, unit, composed=False) != text_terms(other, unit, composed=False)
    assert not Vocabulary(name="t", unit=unit, terms=()).composed


def test_marks_that_tell_words_apart_are_kept():
    assert text_terms("ｶﾊ", "words") != text_terms("ガバ", "words")
    assert text_terms("şu", "words") != text_terms("su", "words")


def test_a_folded_character_is_traced_to_all_that_it_came_from():
    assert fold_text("ｶﾞß İ", composed=True) == "ガss i"
    assert folded_places("ｶﾞß İ", composed=True) == [(0, 2), (2, 3), (2, 3), (3, 4), (4, 5)]


@settings(max_examples=40, deadline=None, derandomize=True)
@given(st.lists(st.text("ab 好!É\t😀", max_size=12) | st.text(max_size=6), max_size=8))
@pytest.mark.parametrize("unit", ["words", "characters"])
def test_a_table_is_split_as_its_rows_are(unit, texts):
    by_row = [text_terms(text, unit) for text in texts]
    terms = common_terms(texts, unit)
    rows_with = Counter(term for own in by_row for term in set(own))
    assert all(rows_with[term] > 1 for term in terms)
    if terms:
        bag = Vocabulary(name="t", unit=unit, terms=terms, composed=True).bag(
            frame_of({"t": texts})
        )
        values = [[own.count(t) / math.sqrt(len(own) or 1) for t in terms] for own in by_row]
        np.testing.assert_allclose(bag.times(np.eye(len(terms) + 1))[:, :-1], values)


def test_n_grams_are_those_of_scikit_learn():
    texts = list(set(reviews(60)[0]["review"]))
    theirs = CountVectorizer(analyzer="char_wb", ngram_range=(1, 4), min_df=2).fit(texts)
    assert set(common_terms(texts, "characters")) == set(theirs.vocabulary_) - {" "}


def test_the_fit_is_logistic_regression_on_tf_idf():
    columns, mood = reviews(200)
    texts, step = columns["review"], {"op": "words", "column": "review", "units": ["words"]}
    ours = fit(
        columns | {"y": mood > 0},
        features={"steps": [step]},
        penalty={"strength": 1e-3},
        solver={"tolerance": 1e-9},
        positive_class=True,
    )
    [group] = ours.model.groups
    by_row = [text_terms(text, "words") for text in texts]
    x = np.array([[(t in own) / len(own) ** 0.5 for t in group.vocabulary.terms] for own in by_row])
    x *= 1 - np.log((x > 0).mean(axis=0))
    x /= np.sqrt(np.square(x).sum(axis=1).mean())
    theirs = LogisticRegression(C=1 / (1e-3 * 200), tol=1e-10, max_iter=1000).fit(x, mood > 0)
    np.testing.assert_allclose(ours.scores(columns), theirs.decision_function(x), atol=1e-5)


def test_text_is_learned_unasked_and_its_steps_train_the_same_model(result):
    [step] = result.model.steps
    assert (step.op, step.column, set(step.strengths)) == (
        "words",
        "review",
        {"words", "characters"},
    )
    assert result.model.metrics.validation.roc_auc > 0.9
    assert result.codes == []
    columns, mood = reviews(400)
    again = fit(
        columns | {"y": np.where(mood > 0, "good", "bad")},
        features={"steps": [step.model_dump()]},
        penalty={"strength": 1},
    )
    np.testing.assert_allclose(again.scores(columns), result.scores(columns), atol=1e-6)


def test_words_can_be_turned_off():
    columns, mood = reviews(100)
    plain = fit(columns | {"x": mood, "y": mood + np.arange(100) % 2}, features={"words": False})
    assert plain.finding("identifier").columns == ("review",)


def test_noise_scores_no_better_than_chance():
    columns, _ = reviews(400)
    noise = fit(columns | {"y": np.random.default_rng(1).random(400) < 0.5})
    assert noise.model.metrics.validation.log_loss == pytest.approx(math.log(2), abs=0.015)


def test_useless_text_costs_an_exact_number_nothing():
    columns, _ = reviews(300)
    x, noise = np.random.default_rng(1).normal(size=(2, 300))
    beside = fit(columns | {"x": x, "y": 100 * x + noise})
    assert beside.model.metrics.validation.rmse < 1.05 * noise.std()


def test_nothing_that_one_text_alone_holds_is_stored():
    columns, mood = reviews(200)
    columns["review"][:2] = ["my password is xqzjk"] * 2
    stored = fit(columns | {"y": mood}).model.model_dump_json()
    assert not any(secret in stored for secret in ("password", "xq", "zjk", *columns["review"]))


def test_held_out_rows_add_no_terms():
    columns, mood = reviews(100)
    columns["review"][80:] = [f"{text} zebra" for text in columns["review"][80:]]
    held = {"method": "holdout", "order_by": "at"}
    model = fit(columns | {"at": np.arange(100), "y": mood}, validation=held).model
    assert "zeb" not in model.model_dump_json()


def test_the_vocabulary_takes_the_width_that_is_left():
    columns, mood = reviews(200)
    table = table_of(columns | {"shop": list("abcd") * 50, "y": mood})
    model = train(Spec(target="y"), table, limits=Limits(max_width=104))
    assert [len(group.cells) for group in model.groups] == [4, 50, 50]


@pytest.mark.extended
@pytest.mark.parametrize(
    "spec",
    [
        {},
        {"family": "poisson"},
        {"family": "gamma"},
        {"family": "tweedie", "exposure_column": "years"},
        {"family": "quantile"},
        {"penalty": {"l1_ratio": 1}},
        {"penalty": {"l1_ratio": 0.5}},
        {"penalty": {"strength": 0}, "features": {"steps": [FEW_WORDS]}},
        {"solver": {"method": "newton"}},
        {"solver": {"method": "adam", "max_iterations": 10}, "penalty": {"strength": 0.01}},
        {"weight_column": "years", "features": {"monotone": {"size": "increasing"}}},
    ],
    ids=json.dumps,
)
def test_text_works_beside_a_number(spec):
    columns, mood = reviews(250)
    size = np.random.default_rng(2).normal(size=250)
    y = np.round(20 * np.exp(0.2 * mood + 0.2 * size))
    scored = fit(columns | {"size": size, "years": np.ones(250), "y": y}, **spec).model.metrics
    # The number alone explains a third.
    assert scored.validation.r2 > 0.7


@pytest.mark.extended
def test_the_search_finds_what_the_text_leaves():
    columns, mood = reviews(300)
    x = np.random.default_rng(2).uniform(-1, 1, 300)
    searched = fit(columns | {"x": x, "y": mood + 3 * np.abs(x)}, features={"search": True})
    assert "curve" in {step.op for step in searched.model.steps}
    # The noise is 0.3, and a straight line in x would leave 0.9.
    assert searched.model.metrics.validation.rmse < 0.5


@pytest.mark.extended
def test_real_spam_is_caught_as_well_as_by_tf_idf_at_its_best():
    table = public_table("text/sms_spam.csv.gz")
    is_test = np.arange(table.rows) % 5 == 4
    training, test = (MemoryTable.of(table.frame.take(rows)) for rows in (~is_test, is_test))
    assert evaluate(fit(training, "label").model, test).metrics.log_loss < 0.0449


class UnlistedTable(MemoryTable):
    def levels(self, name):
        assert name != "review", "A column of text may not fit in memory."
        return super().levels(name)

    def some_levels(self, name, most):
        return self.frame.levels[name][:most]

    def texts(self, name, start, stop):
        return self.frame.texts(name)[start:stop]


@pytest.mark.extended
def test_streaming_gives_the_same_model_and_never_lists_the_texts():
    columns, mood = reviews(150)
    table = table_of(columns | {"y": np.digitize(mood, [-0.5, 0.5]).astype(str)})
    streamed = fit(UnlistedTable(table.frame, table.columns), executor=LocalExecutor("stream"))
    assert streamed.model.groups == fit(table).model.groups


def test_odd_texts_draw_no_warning_and_score_alike_alone_or_together(result):
    predictor = Predictor(result.model)
    together = predictor.predict(frame_of({"review": ODD_TEXTS}), Options(strict=True))
    alone = predictor.answer([{"review": text} for text in ODD_TEXTS], Options())
    assert alone.counts is None  # Plain Python answered.
    assert np.array_equal(alone.probabilities, together.probabilities)


def test_the_end_of_a_very_long_text_is_not_read(result):
    long = "superb box " * 100_000
    whole, start = result.scores({"review": [long + " awful", long[:MOST_CHARACTERS]]})
    assert whole == start


def test_the_words_of_a_row_add_up_to_its_text(result):
    texts = [text for text in ODD_TEXTS if text]
    answers = Predictor(result.model).predict(frame_of({"review": texts}), Options(explain=True))
    for text, record in zip(texts, answers.records(), strict=True):
        words, whole = record["words"], record["contributions"]["review"]
        assert sum(word["contribution"] for word in words) == pytest.approx(whole)
        assert all(text[slice(*word["spans"][0])] == word["word"] for word in words)


def test_a_word_is_traced_to_each_of_its_places(result):
    row = frame_of({"review": ["Straße: the AWFUL box was awful"]})
    [record] = Predictor(result.model).predict(row, Options(explain=True)).records()
    assert (record["words"][0]["word"], record["words"][0]["spans"]) == (
        "AWFUL",
        ((12, 17), (26, 31)),
    )


def test_the_telling_words_come_first(result):
    [effect] = effects(result.model).items
    assert set(effect.top["good"][:3]) == {"superb", "lovely", "quick"}
    assert set(effect.top["bad"][:3]) == {"awful", "broken", "late"}
    first = {weight.term for weight in Listing(result.model).largest(5_000)[:6]}
    assert first == {f"review:{word}" for words in effect.top.values() for word in words[:3]}


@pytest.mark.parametrize(
    ("steps", "problem"),
    [
        ([{"column": "x"}], "needs text"),
        ([{"column": "reviw"}], "Did you mean 'review'"),
        ([{"column": "review", "as": "r"}], "neither `as`"),
        ([{"column": "review"}, {"op": "cross", "columns": ["review", "x"]}], "no other step"),
        ([{"column": "y"}], "reads the target"),
    ],
)
def test_an_unsound_step_is_refused(steps, problem):
    columns, mood = reviews(30)
    steps = [{"op": "words"} | step for step in steps]
    with pytest.raises(InvalidInputError, match=problem):
        fit(columns | {"x": mood, "y": ["a", "b"] * 15}, features={"steps": steps})


@pytest.mark.parametrize(
    "damage",
    [
        lambda model: model["groups"][1]["keys"][0]["terms"].__setitem__(0, "too long"),
        lambda model: model["groups"][1]["keys"][0]["terms"].__setitem__(0, ""),
        lambda model: model["groups"][0]["keys"][0]["terms"].append("spare"),
        lambda model: model["groups"][0].update(fallback=[1.0]),
        lambda model: model["inputs"][0].update(text=False),
    ],
)
def test_a_damaged_vocabulary_is_refused(result, damage):
    document = result.model.model_dump(mode="json")
    damage(document)
    with pytest.raises(InvalidInputError, match="The model's"):
        check_integrity(Model.model_validate(document))


def test_a_stored_text_lists_its_vocabulary_under_keys_and_reads_back(result):
    stored = result.model.model_dump_json()
    group = json.loads(stored)["groups"][0]
    assert next(iter(group)) == "keys"
    assert [key["kind"] for key in group["keys"]] == ["vocabulary"]
    assert Model.model_validate_json(stored).model_dump_json() == stored


@pytest.mark.parametrize("place", ["first in a cross", "last in a cross", "spread"])
def test_a_vocabulary_cannot_stand_for_a_key(result, place):
    document = result.model.model_dump(mode="json")
    keys, levels = document["groups"][0]["keys"], {"kind": "levels", "name": "c", "levels": ["a"]}
    if place == "spread":
        plain = {"kind": "learned", "unit": 1, "power": 0, "probabilities": [], "quantiles": []}
        document["spread"] = plain | {"factors": [], "shapes": {"keys": keys}}
    else:
        keys.insert(place == "first in a cross", levels)
    with pytest.raises(ValidationError, match="keys"):
        Model.model_validate(document)
