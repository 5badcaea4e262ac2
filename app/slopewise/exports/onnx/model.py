"""The whole graph: inputs, raw scores, and the answers."""

import json
from collections.abc import Mapping

import numpy as np
from onnx import ValueInfoProto, helper

from slopewise import __version__
from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.regression import LOWEST_LOG
from slopewise.engine.model import Model
from slopewise.exports.free_text import refuse_free_text
from slopewise.exports.onnx.graph import ML_DOMAIN, Graph, Tensor, by_line
from slopewise.exports.onnx.inputs import PREDICTION, PROBABILITIES, ROWS, Inputs
from slopewise.exports.onnx.terms import Translator
from slopewise.tables.schema import Schema

# The oldest versions that have every operator used, so that older runtimes can load the file.
_OPSETS = {"": 16, ML_DOMAIN: 2}
_IR_VERSION = 8


def to_onnx(model: Model, schema: Schema) -> bytes:
    """An input of rows × 1 for each used column. It gives `prediction`, and any `probabilities`."""
    refuse_free_text(model, "an ONNX graph")
    inputs = Inputs(model, schema)
    graph = inputs.graph
    answers = _answers(graph, model, _scores(inputs, model))
    graph.nodes += [helper.make_node("Identity", [x], [name]) for name, x in answers.items()]
    document = helper.make_model(
        helper.make_graph(
            graph.nodes, "slopewise", list(inputs.declarations()), _outputs(model), graph.constants
        ),
        opset_imports=[helper.make_opsetid(*opset) for opset in _OPSETS.items()],
        ir_version=_IR_VERSION,
        producer_name="slopewise",
        producer_version=__version__,
    )
    described = {"target": model.target, "classes": model.classes and json.dumps(model.classes)}
    helper.set_model_props(document, {key: text for key, text in described.items() if text})
    return bytes(document.SerializeToString())


def _scores(inputs: Inputs, model: Model) -> Tensor:
    """Rows × outputs."""
    graph = inputs.graph
    scores = graph.constant([model.base])
    parts = Translator(inputs).contributions(model.groups)
    for part in parts:
        scores = graph.node("Add", scores, part)
    if inputs.names and not parts:
        return graph.node("Expand", scores, graph.node("Shape", next(iter(inputs.names.values()))))
    return scores


def _answers(graph: Graph, model: Model, scores: Tensor) -> Mapping[str, Tensor]:
    """`Model.answers` and `Model.probabilities`, as nodes."""
    node, family = graph.node, model.response
    if model.task == "regression":
        value = node("Reshape", scores, [-1])
        if family.link == "log":
            value = node("Where", node("Less", value, float(LOWEST_LOG)), 0.0, node("Exp", value))
        if model.floor is not None:
            value = node("Max", value, model.floor)
        return {PREDICTION: value}
    if isinstance(family, Binomial):
        # P = 1 / (1 + e^∓z). ONNX Runtime's Sigmoid is slower, and rounds small chances to zero.
        signs = by_line(-1 if label == family.positive else 1 for label in range(2))
        odds_against = node("Exp", node("Mul", node("Reshape", scores, [-1]), signs))
        chances = node("Reciprocal", node("Add", odds_against, 1.0))
        chance, probabilities = node("Gather", chances, family.positive), node("Transpose", chances)
        is_positive = graph.cast(node("GreaterOrEqual", chance, family.threshold), np.int64)
        labels = np.array(model.classes)[[1 - family.positive, family.positive]]
        return {PREDICTION: node("Gather", labels, is_positive), PROBABILITIES: probabilities}
    winner = node("ArgMax", scores, axis=1, keepdims=0)
    if model.classes is None:
        return {PREDICTION: winner}
    if family.link == "one_vs_rest":
        # log σ(z) = min(z, 0) − log(1 + e^−|z|), which cannot overflow.
        rest = node("Add", node("Exp", node("Neg", node("Abs", scores))), 1.0)
        scores = node("Sub", node("Min", scores, 0.0), node("Log", rest))
    return {
        PREDICTION: node("Gather", np.array(model.classes), winner),
        PROBABILITIES: node("Softmax", scores, axis=1),
    }


def _outputs(model: Model) -> list[ValueInfoProto]:
    def declared(name: str, example: object, *shape: int) -> ValueInfoProto:
        element = helper.np_dtype_to_tensor_dtype(np.asarray(example).dtype)
        return helper.make_tensor_value_info(name, element, [ROWS, *shape])

    if model.classes is None:
        return [declared(PREDICTION, 0.0 if model.task == "regression" else 0)]
    return [declared(PREDICTION, model.classes), declared(PROBABILITIES, 0.0, len(model.classes))]
