import numpy as np
import pytest
from scipy import stats
from scipy.special import expit
from sklearn import metrics

from slopewise.engine.inspection.comparison import Mean
from slopewise.engine.inspection.evaluation import evaluate
from slopewise.engine.spec import Spec
from slopewise.engine.train import train
from slopewise.errors import SlopewiseError
from tests.engine.frames import table_of


def world(rows, seed, *, classes=False, people=None):
    """`a` and `b` bear on `y` alike. With `people`, each person's rows are near copies."""
    rng = np.random.default_rng(seed)
    person = np.arange(rows) % (people or rows)
    a, b, noise = rng.normal(size=(3, rows))[:, person] + 0.1 * rng.normal(size=(3, rows))
    y = rng.random(rows) < expit(a + b) if classes else a + b + noise
    return {"a": a, "b": b, "w": rng.gamma(4, size=rows), "person": person, "y": y}


def fitted(columns, inputs, **spec):
    return train(Spec(target="y", features={"columns": inputs}, **spec), table_of(columns))


def compared(model, rival, columns, **options):
    table = table_of(columns)
    return evaluate(model, table, against=(rival, table), **options)


@pytest.mark.parametrize(
    ("kind", "spec", "trials"),
    [
        ({}, {}, 400),
        pytest.param({"classes": True}, {}, 1_000, marks=pytest.mark.extended),
        pytest.param({}, {"weight_column": "w"}, 1_000, marks=pytest.mark.extended),
    ],
)
def test_the_limits_of_equal_models_span_zero_19_times_in_20(kind, spec, trials):
    """One reads `a` just as the other reads `b`, so their expected losses are the same."""
    columns = world(600, 0, **kind)
    model, mirror = (
        fitted(columns, ["a"], **spec),
        fitted(columns | {"b": columns["a"]}, ["b"], **spec),
    )
    found = [
        compared(model, mirror, world(600, seed, **kind)).comparison
        for seed in range(1, trials + 1)
    ]
    spans = sum(each.lower < 0 < each.upper for each in found)
    assert stats.binomtest(spans, trials, 0.95).pvalue > 0.01, spans


@pytest.mark.extended
def test_the_limits_hold_when_rows_come_in_groups():
    trials, spans = 10_000, 0
    for seed in range(1, trials + 1):
        columns, mean = world(600, seed, people=60), Mean()
        ours, theirs = ((columns["y"] - columns[name]) ** 2 for name in "ab")
        mean.add(ours - theirs, np.ones(600), columns["person"])
        estimate = mean.estimate()
        spans += bool(abs(estimate.mean) < estimate.margin(0.975))
    assert stats.binomtest(spans, trials, 0.95).pvalue > 0.01, spans


def test_a_group_that_validation_kept_together_is_one_observation():
    spec = {"validation": {"group_by": "person"}}
    model, rival = (fitted(world(600, 0, people=60), [name], **spec) for name in "ab")
    columns = world(200, 1, people=20)
    ours, theirs = (
        0.5 * (each.scores(table_of(columns).frame)[:, 0] - columns["y"]) ** 2
        for each in (model, rival)
    )
    by_person = (ours - theirs).reshape(10, 20).mean(axis=0)
    found = compared(model, rival, columns).comparison
    expected = stats.ttest_1samp(by_person, 0).confidence_interval()
    assert (found.lower, found.upper) == pytest.approx(expected)


def test_the_limits_are_those_of_the_paired_t_test():
    model, rival = (fitted(world(200, 0), inputs) for inputs in (["a", "b"], ["a"]))
    columns = world(50, 1)
    ours, theirs = (
        0.5 * (each.scores(table_of(columns).frame)[:, 0] - columns["y"]) ** 2
        for each in (model, rival)
    )
    found = compared(model, rival, columns).comparison
    assert found.difference == pytest.approx(np.mean(ours - theirs))
    assert found.other_loss == pytest.approx(np.mean(theirs))
    assert (found.lower, found.upper) == pytest.approx(
        stats.ttest_rel(ours, theirs).confidence_interval()
    )


def test_a_model_is_level_with_itself_and_one_row_has_no_limits():
    model = fitted(world(200, 0), ["a"])
    found = compared(model, model, world(50, 1)).comparison
    assert (found.difference, found.lower, found.upper) == (0, 0, 0)
    found = compared(model, model, world(1, 1)).comparison
    assert (found.rows, found.lower, found.upper) == (1, None, None)


def test_models_with_different_classes_meet_on_the_labels_that_both_know():
    def graded(seed, labels):
        columns = world(300, seed)
        return columns | {"y": np.array(labels)[np.digitize(columns["y"], [-1, 1])]}

    three, two = (
        fitted(graded(0, ["a", "b", "c"]), ["a"]),
        fitted(graded(0, ["b", "b", "c"]), ["a"]),
    )
    columns = graded(1, ["a", "b", "c"])
    found = compared(three, two, columns, by="y")
    assert found.comparison.rows == (columns["y"] != "a").sum()
    assert [part.comparison.difference is None for part in found.slices] == [True, False, False]
    assert compared(two, three, columns).comparison.difference == -found.comparison.difference


def test_what_cannot_be_compared_is_refused():
    columns = world(100, 0)
    model, classifier = fitted(columns, ["a"]), fitted(world(100, 0, classes=True), ["a"])
    for rival, table, code in [
        (classifier, columns, "incompatible_model"),
        (model, {"a": columns["a"]}, "missing_target"),
    ]:
        with pytest.raises(SlopewiseError) as refusal:
            compared(model, rival, table)
        assert refusal.value.code == code


@pytest.mark.parametrize(
    ("ours", "theirs", "loss"),
    [
        ("poisson", "poisson", lambda y, mu: metrics.mean_poisson_deviance(y, mu) / 2),
        ("quantile", "quantile", metrics.mean_pinball_loss),
        ("poisson", "gaussian", lambda y, mu: metrics.mean_squared_error(y, mu) / 2),
    ],
)
def test_a_family_is_compared_by_its_own_loss_and_two_by_their_errors(ours, theirs, loss):
    def counts(seed):
        columns = world(300, seed)
        return columns | {"y": np.random.default_rng(seed).poisson(np.exp(columns["y"] / 3))}

    model = fitted(counts(0), ["a", "b"], family=ours)
    rival, fresh = fitted(counts(0), ["a"], family=theirs), counts(1)
    losses = [loss(fresh["y"], m.answers(m.scores(table_of(fresh).frame))) for m in (model, rival)]
    found = compared(model, rival, fresh)
    assert found.comparison.difference == pytest.approx(losses[0] - losses[1])
    assert found.findings == ()
