"""A job with the search: propose steps, score them on untouched rows, then fit every row."""

from dataclasses import replace

from slopewise.engine.model import FittedPenalty, Model
from slopewise.engine.run import Run
from slopewise.engine.search.proposal import propose
from slopewise.engine.spec import Penalty, Validation
from slopewise.engine.supervised.fitting import fit, problem_of
from slopewise.engine.supervised.report import report
from slopewise.engine.supervised.selection import fit_all
from slopewise.engine.supervised.validation import Unseen, score_held_out


def train_with_search(run: Run) -> Model:
    spec = run.spec
    proposal = propose(run, run.reporter("searching", 0, 0.7))
    steps = (*spec.features.steps, *proposal.steps)
    penalty = Penalty(strength=proposal.penalty.strength, l1_ratio=proposal.penalty.l1_ratio)
    found = spec.model_copy(
        update={"features": spec.features.model_copy(update={"steps": steps}), "penalty": penalty}
    )
    unseen = _score_untouched(replace(run, spec=found)) if spec.validation.method == "cv" else None
    final = found.model_copy(
        update={
            "features": found.features.model_copy(update={"search": False}),
            "penalty": penalty if proposal.steps else spec.penalty,
            "validation": Validation(method="none") if unseen else spec.validation,
        }
    )
    run = replace(run, spec=final, validated=unseen is not None, span=(0.8, 1))
    fitted = fit(run)
    fitted = replace(fitted, unseen=unseen or fitted.unseen)
    return report(run, fitted)


def _score_untouched(run: Run) -> Unseen:
    run.reporter("validating", 0.7, 0.8)
    problem, held, penalty = problem_of(run), run.held_design, run.spec.penalty
    assert held is not None
    assert penalty.strength != "auto"
    fixed = FittedPenalty(strength=penalty.strength, l1_ratio=penalty.l1_ratio)
    [weights] = fit_all(problem, [problem.data], fixed)
    return score_held_out(problem, held, weights)
