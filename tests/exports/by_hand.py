"""Scores a row from nothing but the table's CSV, by doing what its words say."""

import csv
import io
import math
import re
from itertools import groupby

import pandas as pd

NUMBER = r"-?\d+(?:\.\d+)?(?:e[-+]?\d+)?"


def read(text):
    return list(csv.DictReader(io.StringIO(text)))


def total(lines, row, column="weight"):
    """`row` has a value for each subject: a column, a ratio or a calendar part."""
    base, *rest = lines
    parts = groupby(rest, lambda line: (line["effect"], line["part"]))
    return float(base[column]) + sum(_part(list(part), row, column) for _, part in parts)


def _part(lines, row, column):
    first = lines[0]
    if first["kind"] == "rule":
        return float(first[column]) * share(first["level"], row, first["note"])
    names = first["effect"].split(" × ")
    if first["kind"] == "knot":
        return _curve(lines, names, row, column)
    if first["kind"] == "slope":
        times = _amount(first["times"], row, first["note"])
        names = [name for name in names if name not in first["times"]]
        lines = [line | {"level": line["level"].partition(" × ")[2]} for line in lines]
        return _lookup(lines, names, row, column) * times
    return _lookup(lines, names, row, column)


def _lookup(lines, names, row, column):
    for line in lines:
        levels = zip(line["level"].split(" × "), names, strict=False)
        if line["level"] == "(other)" or all(holds(level, row[name]) for level, name in levels):
            return float(line[column])
    return 0


def holds(level, value):
    if value is None:
        return level in ("(missing)", "(undefined)", "missing")
    if isinstance(value, str):
        return value in re.split(", | or ", level)
    if bounds := re.fullmatch(r"[\[(](.+), (.+)\)", level):
        return float(bounds[1]) <= value < float(bounds[2])
    return level == f"is {value:g}"


def _number(text):
    if re.fullmatch(NUMBER, text):
        return float(text)
    return pd.Timestamp(text).timestamp() / 86_400


def _curve(lines, names, row, column):
    x, slope = row[names[0]], "slope" if column == "weight" else "points_slope"
    unlisted = re.findall(
        rf"(?:: |; )([^;:]+) has the weight ({NUMBER})(?: and the slope ({NUMBER}))?",
        lines[0]["note"],
    )
    lines = lines + [{"level": at, "weight": w, "slope": s or 0} for at, w, s in unlisted]
    if names[1:]:
        split = [(line["level"].split(" × "), line) for line in lines]
        own = [line | {"level": at} for (at, level), line in split if holds(level, row[names[1]])]
        lines = own or [line | {"level": at} for (at, level), line in split if level == "(other)"]
    for line in lines:
        if holds(line["level"], x):
            return float(line[column])
    knots = [line for line in lines if line["level"].startswith(("at ", "below "))]
    passed = [k for k in knots if k["level"][0] == "a" and _number(k["level"][3:]) <= x]
    line = passed[-1] if passed else knots[0]
    if not passed and line["level"].startswith("at"):
        return float(line[column])
    return float(line[column]) + float(line[slope]) * (x - _number(line["level"].split(" ")[1]))


def _value(name, row, note):
    value = row[name]
    if value is None and (fill := re.search(rf"A missing {name} counts as ({NUMBER})", note)):
        return float(fill[1])
    return value


def _amount(words, row, note):
    if found := re.fullmatch(rf"\((.+) minus ({NUMBER})\)", words):
        return _amount(found[1], row, note) - float(found[2])
    if found := re.fullmatch(r"the days from (\S+) to (\w+)", words):
        return row[found[2]] - _number(found[1])
    if name := re.fullmatch(r"the natural logarithm of (\w+)", words):
        return math.log(_value(name[1], row, note))
    if words.endswith(" squared"):
        return _value(words.removesuffix(" squared"), row, note) ** 2
    return math.prod(_value(name, row, note) for name in words.split(" times "))


def share(sentence, row, note):
    return math.prod(_condition(words, row, note) for words in sentence.split(" and "))


def _condition(words, row, note):
    name, test = words.split(" is ")
    x = _value(name, row, note)
    if ramp := re.fullmatch(rf"({NUMBER}) or (?:more|less) \(phased in from ({NUMBER})\)", test):
        full, start = float(ramp[1]), float(ramp[2])
        return min(max((x - start) / (full - start), 0), 1)
    if band := re.fullmatch(rf"(?:({NUMBER})(?: to | or more))?(?:under ({NUMBER}))?", test):
        return float(band[1] or "-inf") <= x < float(band[2] or "inf")
    return holds(test.removeprefix("not "), x) != test.startswith("not ")
