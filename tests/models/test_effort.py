"""Where a prediction runs follows its work, and not its bytes."""

import json
from dataclasses import replace

from slopewise.engine.prediction.predictor import Options
from slopewise.models.loaded import LoadedModel
from slopewise.models.scoring import Scoring
from tests import large


def scoring(document, **options):
    return Scoring(LoadedModel("a", document), Options(**options))


def test_inputs_outputs_and_explanations_all_count():
    assert scoring(large.with_inputs(2)).place(5_000) == "inline"
    assert scoring(large.with_inputs(200)).place(5_000) == "child"
    assert scoring(large.with_classes(200)).place(5_000) == "child"
    assert scoring(large.with_classes(200)).place(1_000) != "child"
    assert scoring(large.with_classes(200), explain=True).place(1_000) == "child"


def test_one_row_is_heavy_if_it_holds_a_long_text():
    document = json.loads(large.with_levels(2))
    assert replace(scoring(json.dumps(document)), sent_bytes=900_000).place(1) != "child"
    document["model"]["inputs"][0]["text"] = True
    assert replace(scoring(json.dumps(document)), sent_bytes=900_000).place(1) == "child"


def test_a_large_model_answers_only_familiar_rows_on_the_event_loop():
    shops = scoring(large.with_levels(20_000))
    assert shops.loaded.is_large
    assert [shops.plan([{"shop": name}])[0] for name in ("shop 7", "new")] == ["inline", "thread"]
