"""The whole query: typed inputs, derived values, raw scores, and the prediction."""

from collections.abc import Sequence

from slopewise.engine.families.classification import Binomial
from slopewise.engine.families.family import Link
from slopewise.engine.families.regression import LOWEST_LOG
from slopewise.engine.model import Input, Model
from slopewise.engine.spec import Label
from slopewise.errors import InvalidInputError
from slopewise.exports.free_text import refuse_free_text
from slopewise.exports.sql import inputs
from slopewise.exports.sql.dialects import DIALECTS, Dialect, DialectName, comment, identifier
from slopewise.exports.sql.layout import Lines, call, case, indented, separated, total, wrapped
from slopewise.exports.sql.terms import Translator
from slopewise.tables.schema import Schema

_INPUTS, _SCORES, _ROW = "slopewise_inputs", "slopewise_scores", "slopewise_row"
_INVERSE_LINKS: dict[Link, str] = {
    "identity": "score_0",
    # PostgreSQL raises an error where exp overflows or underflows.
    "log": f"CASE WHEN score_0 < {LOWEST_LOG} THEN 0 WHEN score_0 < 709 THEN exp(score_0) END",
    "logit": "CASE WHEN abs(score_0) > 700 THEN (1 + sign(score_0)) / 2.0 "
    "ELSE 1 / (1 + exp(-score_0)) END",
}


def to_sql(
    model: Model,
    schema: Schema,
    *,
    dialect: DialectName = "sqlite",
    table: str = "input",
    table_schema: str | None = None,
    keep: Sequence[str] = (),
) -> str:
    """One SELECT with a row for each of the table's: the prediction, then the `keep` columns."""
    refuse_free_text(model, "SQL engines")
    sql = DIALECTS[dialect]
    source = _source(table, table_schema, keep)
    rules = {rule.name: rule for rule in schema.for_model(model).columns}
    used = [column for column in model.inputs if column.used]
    kept = {f"slopewise_kept_{number}": name for number, name in enumerate(keep, 1)}
    numbered = {c.name for c in used if inputs.is_numbered(rules[c.name], c.levels)}
    translator = Translator(sql, [*kept, *(column.name for column in used)], numbered)
    scores = _scores(sql, model, used, translator)

    # Cells are qualified by their table, or SQLite would read an absent column's name as text.
    typed = [
        _as(inputs.read(sql, f"source.{identifier(c.name)}", rules[c.name], c.levels), c.name)
        for c in used
    ]
    typed += [[f"source.{identifier(name)} AS {alias}"] for alias, name in kept.items()]
    carried, order = [*kept], []
    if sql.shuffles:
        source = f"(SELECT row_number() OVER () AS {_ROW}, * FROM {source})"
        typed.append([_ROW])
        carried, order = [*kept, _ROW], [f"ORDER BY {_ROW}"]
    stages = inputs.blank_lists(sql)
    stages[_INPUTS] = [
        comment("Each input as a number or a level. NULL is missing, and infinity is unreadable."),
        *_select(typed or [["1"]], f"{source} AS source"),
        *sql.scan,
    ]
    for number, (_, values) in enumerate(sorted(translator.stages.items()), 1):
        derived = [["*"], *([f"{text} AS {name}"] for name, text in values.items())]
        stages[f"slopewise_derived_{number}"] = _select(derived, next(reversed(stages)))
    stages[_SCORES] = _select([*scores, *([name] for name in carried)], next(reversed(stages)))

    # Without MATERIALIZED, a stage's expressions are pasted into every place that names them.
    named = [[f"{name} AS MATERIALIZED (", *indented(body), ")"] for name, body in stages.items()]
    results = [*_results(sql, model), *(_as([alias], name) for alias, name in kept.items())]
    return "\n".join([*wrapped("WITH ", separated(named)), *_select(results, _SCORES), *order, ""])


def _source(table: str, table_schema: str | None, keep: Sequence[str]) -> str:
    names = [table] if table_schema is None else [table_schema, table]
    if not all([*names, *keep]):
        raise InvalidInputError("invalid_name", "A table, schema or column name is empty. Name it.")
    if table_schema is None and table.lower().startswith("slopewise_"):
        raise InvalidInputError(
            "invalid_name",
            f"The query's own stages are named like the table {table!r}. Give its `schema` too.",
        )
    return ".".join(map(identifier, names))


def _as(value: Lines, name: str) -> Lines:
    return wrapped("", value, f" AS {identifier(name)}")


def _select(columns: Sequence[Lines], source: str) -> Lines:
    return ["SELECT", *indented(separated(columns)), f"FROM {source}"]


def _scores(sql: Dialect, model: Model, used: Sequence[Input], terms: Translator) -> list[Lines]:
    checked = ", ".join(identifier(column.name) for column in used if column.type != "category")
    unreadable = [(f"{sql.infinity} IN ({checked})", ["NULL"])] if checked else []
    scores = []
    for output, base in enumerate(model.base):
        score = total([[sql.double(base)], *(terms.term(group, output) for group in model.groups)])
        named = wrapped("", case("", unreadable, score), f" AS score_{output}")
        scores.append([comment(_meaning(model, output)), *named])
    return scores


def _meaning(model: Model, output: int) -> str:
    if model.task == "regression":
        predicted = "logarithm of the predicted" if model.response.link == "log" else "predicted"
        return f"The {predicted} {model.target}"
    if model.classes is None:
        return f"Cluster {output}: the nearest centroid scores highest"
    if len(model.classes) == 2:
        return f"The log-odds that {model.target} is {model.positive_class}"
    return f"The logit that {model.target} is {model.classes[output]}"


def _results(sql: Dialect, model: Model) -> list[Lines]:
    """`Model.answers`, as columns."""
    family, labels = model.response, model.classes or range(len(model.base))
    if model.task == "regression":
        value = _INVERSE_LINKS[family.link]
        if model.floor is not None:
            floor = sql.double(model.floor)
            value = f"CASE WHEN {value} < {floor} THEN {floor} ELSE {value} END"
        return [[f"{value} AS prediction"]]
    if isinstance(family, Binomial):
        return _two_classes(sql, family, labels)
    scores = [f"score_{output}" for output in range(len(labels))]
    winners = [(score, [_label(sql, label)]) for score, label in zip(scores, labels, strict=True)]
    return [wrapped("", case(call(sql.greatest, scores), winners, ["NULL"]), " AS prediction")]


def _two_classes(sql: Dialect, family: Binomial, classes: Sequence[Label]) -> list[Lines]:
    chance = _INVERSE_LINKS[family.link]
    positive, negative = (_label(sql, classes[k]) for k in (family.positive, 1 - family.positive))
    reached = f"({chance} >= {sql.number(family.threshold)})"
    prediction = case(reached, [("TRUE", [positive]), ("FALSE", [negative])], ["NULL"])
    return [wrapped("", prediction, " AS prediction"), [f"{chance} AS probability"]]


def _label(sql: Dialect, label: Label) -> str:
    if isinstance(label, str):
        return sql.text(label)
    return sql.double(label) if isinstance(label, float) else str(label).upper()
