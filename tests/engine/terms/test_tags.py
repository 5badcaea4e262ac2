"""A list such as `wifi|pool|garage` gets a term for each tag."""

import json

import numpy as np
import pytest

from slopewise.engine.data.text import is_tag_list
from slopewise.engine.prediction.predictor import Options, Predictor
from slopewise.exports.python import to_python
from tests.engine.fits import fit
from tests.engine.frames import frame_of, table_of
from tests.exports.running import run_python, schema_of

TAGS = ["wifi", "pool", "garage", "air con", "lift", "gym", "garden", "pets", "sauna", "view"]
WORTH = dict(zip(TAGS, range(-20, 30, 5), strict=True))
RNG = np.random.default_rng(0)
LISTS = [RNG.choice(TAGS, RNG.integers(3, 7), replace=False).tolist() for _ in range(400)]


def has_tags(values):
    table = table_of({"c": values})
    return is_tag_list(table.columns[0], table)


@pytest.mark.parametrize("write", ["|".join, "; ".join, json.dumps, lambda t: ",".join(sorted(t))])
def test_lists_are_found_however_they_are_written(write):
    assert has_tags(list(map(write, LISTS)))


@pytest.mark.parametrize(
    "write",
    [
        lambda tags: f"{tags[0]}, {tags[1]}",
        lambda tags: f"{tags[0]} street, {tags[1]} town, {tags[2]} county",
        lambda tags: ", ".join(f"we really liked the {tag}" for tag in tags),
        lambda tags: ";".join(str(len(tag)) for tag in tags),
        lambda tags: "|".join(sorted(set(tags) & set(TAGS[:3]))) or "none",
    ],
    ids=["pairs", "addresses", "sentences", "numbers", "a few levels"],
)
def test_other_values_with_commas_are_not_tags(write):
    assert not has_tags(list(map(write, LISTS)))


def test_each_tag_adds_its_own_worth_by_every_path():
    noise = np.random.default_rng(1).normal(size=len(LISTS))
    y = 100 + np.array([sum(map(WORTH.get, tags)) for tags in LISTS]) + noise
    model = fit({"has": list(map("|".join, LISTS)), "y": y}).model
    [group] = model.groups
    assert sorted(group.vocabulary.terms) == sorted(TAGS)

    rows = [{"has": has} for has in ("view|Air Con|sauna|moat", "wifi, pool, gym, lift, wifi")]
    predictor, frame = Predictor(model), frame_of({"has": [row["has"] for row in rows]})
    answers = predictor.predict(frame, Options(explain=True)).records()
    values = [answer["value"] for answer in answers]
    assert values == pytest.approx([140, 70], abs=1)
    for others in (
        predictor.answer(rows, Options()).records(),
        run_python(to_python(model, schema_of(model)), rows),
    ):
        assert [answer["value"] for answer in others] == pytest.approx(values)
    words = {word["word"]: word["contribution"] for word in answers[0]["words"]}
    over_unknown = [words[tag] - words["moat"] for tag in ("view", "Air Con", "sauna")]
    assert over_unknown == pytest.approx([25, -5, 20], abs=1)
