"""How messages and tables quote users' names and values."""

from collections.abc import Collection, Iterable, Sequence
from typing import Any

METRIC_NAMES = {
    "deviance": "Deviance",
    "d2": "D²",
    "pinball": "Pinball loss",
    "rmse": "RMSE",
    "mae": "MAE",
    "r2": "R²",
    "accuracy": "Accuracy",
    "precision": "Precision",
    "recall": "Recall",
    "f1": "F1",
    "roc_auc": "ROC AUC",
    "log_loss": "Log loss",
    "inertia": "Inertia",
    "silhouette": "Silhouette",
}

# The training form's labels for the settings that findings name. The report and the pages use both
# of these tables, so each pattern must mean the same in Python and in JavaScript.
SETTING_NAMES = {
    "features.search": "Search for curves and interactions",
    "features.columns": "Use exactly the ticked columns",
    "features.exclude": "Inputs",
    "features.steps": "Feature steps",
    "features.monotone": "Direction of effects",
    "types": "Type",
    "validation.order_by": "In the order of",
    "validation.group_by": "Keep together by",
    "power": "Power",
    "quantile": "Quantile",
    "threshold": "Threshold",
    "class_weight": "Class weights",
    "solver.learning_rate": "Learning rate",
    "solver.max_iterations": "Most iterations",
    "penalty.strength": "Strength",
}
REWORDINGS = {
    r'set it to "f1", or to what mistakes cost, as in \{.*?\}': (
        "decide by “The best F1” or “The lowest cost”"
    ),
    r", unless the option `types` calls the column a number": "",
    r"the dataset's option (?=`types`)": "the dataset's ",
    r"list (?=(?:it|them) in `features\.columns`)": "tick ",
    r"(?:(?<=tick it )|(?<=tick them ))in (?=`features\.columns`)": "under Inputs and turn on ",
    r"put (?=[\w ]+ in `features\.exclude`)": "untick ",
    r"(?<= or )`order_by`": "`validation.order_by`",
    r"`penalty\.strength`(?=[,.])": "the penalty's `penalty.strength`",
    r"Set (?=`features\.search` to find)": "Turn on ",
}


def shown(value: Any, width: int = 80) -> str:
    """A user's value, quoted and short enough for a message."""
    if isinstance(value, dict | list):
        return "an object" if isinstance(value, dict) else "a list"
    if isinstance(value, str):
        return repr(value if len(value) <= width else f"{value[:width]}…")
    text = repr(value)
    return text if len(text) <= width else f"{text[:width]}…"


def listed(values: Iterable[Any], most: int = 10) -> str:
    """`'a', 'b' and 'c'`, or the first few and how many more."""
    everything = list(values)
    items = [shown(value) for value in everything[:most]]
    items += [f"{len(everything) - most:,} more"] if len(everything) > most else []
    return " and ".join(filter(None, [", ".join(items[:-1]), *items[-1:]]))


def giving_way(names: Sequence[str], added: Collection[str]) -> list[str]:
    """A table's column names, with `_input` after any that an added column takes."""
    taken, kept = {*names, *added}, []
    for name in names:
        free = name
        while name in added and free in taken:
            free += "_input"
        taken.add(free)
        kept.append(free)
    return kept


def figure(value: str | float | None) -> str:
    """Four significant digits, but every digit before the point."""
    if value is None or isinstance(value, str):
        return value or ""
    if isinstance(value, int) or 1000 <= abs(value) < 1e15:
        return f"{value:,.0f}"
    return f"{value:.4g}"


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
