"""Grows one model of rules on some training rows, for as long as it does better on others.

Its test rows are an inner trial's, taken from the recipe's own training rows.
"""

from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from math import sqrt

import numpy as np

from slopewise.engine.data.table import Codes, Floats
from slopewise.engine.search.data import SearchData
from slopewise.engine.search.growing.candidates import Candidates
from slopewise.engine.search.growing.parents import RulesSoFar
from slopewise.engine.search.growing.pockets import Pocket, find_pockets
from slopewise.engine.search.growing.rule_model import RuleModel
from slopewise.engine.search.growing.rule_penalty import RulePenalty
from slopewise.engine.search.growing.tables import (
    Axes,
    CellTable,
    FoundTable,
    category_pairs,
    extensions,
    fine_grids,
)
from slopewise.engine.search.rules import Rule, Subject, columns_of
from slopewise.engine.search.scaled_scores import Singles
from slopewise.engine.search.variables import CategoryVariable

_MOST_ROUNDS = 20
# A round or a table counts as better if it saves this share of the test loss.
_LEAST_GAIN = 5e-4
# Growth ends after this many rounds in a row that are no better.
_PATIENCE = 5
# These are in standard errors of the change in test loss. A round that is clearly better counts
# whatever its share, and one that is clearly worse counts twice against the patience.
_CLEARLY = 2
_AS_GOOD = 0.6
# A round adds this share of the rules that there are, or at least a few.
_GROWTH_RATE = 0.35
_LEAST_ADDED = 10
# The shortlist has this many candidates for each rule to be added, and 20 more.
_CANDIDATES_PER_RULE = 3
# Growth also ends once this share of the room for rules is taken.
_NEARLY_FULL = 0.93

_TABLE_ROUNDS = 4
_TABLES_PER_ROUND = 3
# A table needs a log Bayes factor above this.
_TABLE_EVIDENCE = 4.0


@dataclass(frozen=True)
class GrownModel:
    """A model as it stood after some round, with what it saved on the test rows."""

    strength: float
    plain_losses: Floats
    """Each test row's loss under the recipe's plain terms."""
    losses: Floats
    scores: Singles
    """The test rows' scaled scores."""
    clipping_gain: float
    """How much of the saving came from clipping outliers."""
    tables: Mapping[Axes, FoundTable] = field(default_factory=dict)
    rules: Sequence[Rule] = ()
    coef: Floats = field(default_factory=lambda: np.zeros((1, 0)))
    """The rules' weights: outputs × rules."""
    ridges: Floats = field(default_factory=lambda: np.zeros(0))
    penalty: RulePenalty = field(default_factory=RulePenalty)
    pockets: Sequence[Pocket] = ()
    """What they save comes on top of `losses`."""

    @property
    def loss(self) -> float:
        return float(self.losses.sum())


class Growth:
    """Runs the rounds of one model. Those with different `stream`s draw other random numbers."""

    def __init__(
        self, data: SearchData, train: Codes, test: Codes, most_rules: int, stream: int
    ) -> None:
        self._data, self._most_rules = data, most_rules
        seed = data.recipe.job.spec.seed, stream, len(train)
        self._model = RuleModel(data, train, test, most_rules, seed)
        categories = [v for v in data.variables if isinstance(v, CategoryVariable)]
        effects = {c.subject: self._level_effects(c.subject) for c in categories}
        self._candidates = Candidates(data, effects, self._model.fit.random)
        self._crossable = [
            c for c in categories if not c.is_gap and c.subject.column not in data.monotone
        ]

    def run(self, earlier: GrownModel | None = None) -> GrownModel:
        """Adds crosses of categories, rounds of rules and then fine tables of numbers.

        `earlier` is a model from fewer rows, whose rules it starts with.
        """
        most_columns = self._data.most_columns
        pairs = category_pairs(self._crossable) if most_columns > 1 else ()
        start = self._add_tables(self._fit_plain(), pairs)
        if earlier is not None and earlier.rules:
            self._model.start_from(earlier.rules, earlier.ridges, earlier.penalty)
            start = min(start, self._snapshot(start), key=lambda model: model.loss)
        kept = self._add_rules(start)
        last = self._snapshot(kept)
        finer = self._add_tables(last, fine_grids(self._most_used_numbers(), most_columns))
        return finer if finer is not last and finer.loss < kept.loss else kept

    def run_without_tables(self) -> GrownModel:
        return self._add_rules(self._fit_plain())

    def pockets(self) -> list[Pocket]:
        """Returns the small sets of rows that the finished run still predicts badly."""
        # A weight on so few rows needs a penalty, and a window on a column is not monotone.
        if not self._data.is_penalised:
            return []
        free = [
            variable
            for variable in self._data.variables
            if variable.subject.is_column
            and variable.subject.column not in self._data.monotone
            and not (isinstance(variable, CategoryVariable) and variable.is_gap)
        ]
        return find_pockets(self._model.fit, self._model.columns, free, self._data.most_columns)

    def _fit_plain(self) -> GrownModel:
        model, data = self._model, self._data
        losses = model.fit_plain_terms()
        plain_losses = losses if data.clipped is data.unclipped else model.unclipped_losses()
        scores, gain = model.fit.test_scores(model.fit.coef), float((plain_losses - losses).sum())
        return GrownModel(model.strength, plain_losses, losses, scores, gain)

    def _add_rules(self, start: GrownModel) -> GrownModel:
        """Runs rounds with early stopping, and returns the last model that is as good as the best.

        Few test rows cannot tell close models apart, and the larger adds more to an average.
        """
        best, kept, idle_rounds = start, start, 0
        for _ in range(_MOST_ROUNDS if self._data.variables else 0):
            if idle_rounds >= _PATIENCE or len(self._model.rules) > _NEARLY_FULL * self._most_rules:
                break
            self._run_round()
            grown = self._snapshot(best)
            changes = grown.losses - best.losses
            rise, error = changes.sum(), changes.std() * sqrt(len(changes))
            is_better = rise < -min(_LEAST_GAIN * best.loss, _CLEARLY * error)
            idle_rounds = 0 if is_better else idle_rounds + 1 + (rise > _CLEARLY * error)
            best = grown if rise < 0 else best
            kept = grown if rise <= _AS_GOOD * error else kept
        return kept

    def _run_round(self) -> None:
        """Screens for a shortlist of rules, adds the best of it, and refits."""
        model, fit, rules = self._model, self._model.fit, self._model.rules
        fit.measure()
        count = min(
            max(int(_GROWTH_RATE * len(rules)), _LEAST_ADDED), self._most_rules - len(rules)
        )
        typical_ridge = float(np.median(fit.ridges[fit.rules])) if rules else 1
        shortlist = self._candidates.shortlist(
            model.columns.take(fit.active.rows),
            fit.active.derivatives,
            RulesSoFar(rules, np.abs(fit.coef[:, fit.rules]) * np.sqrt(fit.centred_rule_squares)),
            typical_ridge + 1e-3,
            length=_CANDIDATES_PER_RULE * count + 20,
        )
        model.add_best_of(shortlist, count)
        model.refit()

    def _add_tables(self, best: GrownModel, offered: Iterable[Axes]) -> GrownModel:
        """Adds tables in order of evidence. A cross that helps is then offered one more axis."""
        model, data = self._model, self._data
        waiting, tried = list(offered) if data.is_penalised else [], set[Axes]()
        room, tables = data.asked.search_width - len(model.rules), list[CellTable]()
        for _ in range(_TABLE_ROUNDS):
            new = (axes for axes in dict.fromkeys(waiting) if axes not in tried)
            tables += [CellTable.of(axes, model.columns, data.numbers) for axes in new]
            tried.update(waiting)
            dispersion = model.fit.derivatives.dispersion
            ranked = self._by_evidence(tables, dispersion)
            tables = [table for table, _ in ranked[_TABLES_PER_ROUND:]]
            found, loss, waiting = dict(best.tables), best.loss, []
            for table, ridge in ranked[:_TABLES_PER_ROUND]:
                # The table before it may have explained the same residuals.
                if table.size > room or not self._by_evidence([table], dispersion):
                    continue
                weights, tested = self._newton_step(table, ridge)
                if (gain := loss - tested) > _LEAST_GAIN * loss:
                    model.add_table(table, weights, ridge)
                    found[table.axes] = FoundTable(ridge, gain)
                    loss, room = loss - gain, room - table.size
                    waiting += extensions(table.axes, self._crossable, data.most_columns)
            if len(found) == len(best.tables):
                break
            model.refit()
            best = self._snapshot(replace(best, tables=found))
        return best

    def _by_evidence(
        self, tables: Sequence[CellTable], dispersion: float
    ) -> list[tuple[CellTable, float]]:
        """Returns the tables that have enough evidence, the best first, each with its ridge."""
        judged = [(*t.evidence(self._model.fit.derivatives, dispersion), t) for t in tables]
        judged.sort(key=lambda entry: -entry[0])
        return [(table, ridge) for evidence, ridge, table in judged if evidence > _TABLE_EVIDENCE]

    def _newton_step(self, table: CellTable, ridge: float) -> tuple[Floats, float]:
        """Returns a table's weights G / (H + ridge), and the test loss with them."""
        fit = self._model.fit
        residual, curvature = table.sums(fit.derivatives)
        weights = residual / (curvature + ridge)
        change = weights.take(table.cells[fit.rows :], 1).astype("f4")
        return weights, float(fit.test.at(fit.test_scores(fit.coef) + change)[0].sum())

    def _level_effects(self, category: Subject) -> Floats:
        codes, labels = self._model.columns.category(category)
        table = CellTable((), codes, len(labels), len(labels))
        residual, curvature = table.sums(self._model.fit.derivatives)
        return residual / (curvature + 1)

    def _most_used_numbers(self) -> list[str]:
        """Returns the numbers that rules use, the most used first, except for monotone ones."""
        fit, data, used = self._model.fit, self._data, defaultdict[str, float](float)
        norms = np.linalg.norm(fit.coef[:, fit.rules], axis=0) * np.sqrt(fit.centred_rule_squares)
        for rule, norm in zip(self._model.rules, norms, strict=True):
            for name in columns_of(rule):
                used[name] += norm
        free = (
            name for name in used if Subject(name) in data.numbers and name not in data.monotone
        )
        return sorted(free, key=lambda name: (-used[name], name))

    def _snapshot(self, earlier: GrownModel) -> GrownModel:
        """Returns the model as it now stands, with what `earlier` records of the stages before."""
        model, fit = self._model, self._model.fit
        return replace(
            earlier,
            strength=model.strength,
            losses=np.nan_to_num(fit.test_losses(), nan=1e30, posinf=1e30),
            scores=fit.test_scores(fit.coef),
            tables={a: t._replace(ridge=model.table_ridge(a)) for a, t in earlier.tables.items()},
            rules=tuple(model.rules),
            coef=fit.coef[:, fit.rules].copy(),
            ridges=fit.ridges[fit.rules].copy(),
            penalty=model.penalty,
        )
