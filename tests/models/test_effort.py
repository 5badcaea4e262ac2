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
    assert scoring(large.with_inputs(2)).is_quick([{}] * 5_000)
    assert scoring(large.with_inputs(200)).is_heavy(5_000)
    assert scoring(large.with_classes(200)).is_heavy(5_000)
    assert not scoring(large.with_classes(200)).is_heavy(1_000)
    assert scoring(large.with_classes(200), explain=True).is_heavy(1_000)


def test_one_row_is_heavy_if_it_holds_a_long_text():
    document = json.loads(large.with_levels(2))
    assert not replace(scoring(json.dumps(document)), sent_bytes=900_000).is_heavy(1)
    document["model"]["inputs"][0]["text"] = True
    assert replace(scoring(json.dumps(document)), sent_bytes=900_000).is_heavy(1)
