"""Coefficients held to a sign, against scipy's bounded optimiser."""

from dataclasses import replace

import numpy as np
import pytest
from scipy.optimize import minimize

from slopewise.engine.objective.objective import Objective
from slopewise.engine.solvers.loop import Observer, descend
from slopewise.engine.solvers.updates import SolverOptions
from slopewise.engine.spec import Solver
from tests.engine.objective.test_objective import problem_for


@pytest.mark.parametrize("method", ["auto", "gd", "momentum", "lbfgs", "newton"])
@pytest.mark.parametrize("task", ["regression", "binary"])
def test_every_exact_solver_reaches_the_bounded_optimum(task, method):
    problem = problem_for(task, steps=[])
    smooth, scaler = Objective(problem.loss, problem.shape.at(0.01, 0)), problem.scaler
    signs = np.zeros(smooth.layout.width)
    signs[1:4] = 1, 1, -1  # The second goes against the data.

    def cost(theta):
        point = smooth.at(scaler.coef(theta[None]))
        return point.cost, scaler.gradient(point.gradient)[0]

    bounds = [(0 if sign > 0 else None, 0 if sign < 0 else None) for sign in signs]
    peer = minimize(cost, 0 * signs, jac=True, bounds=bounds, tol=1e-14)
    bounded = replace(smooth, penalty=replace(smooth.penalty, signs=signs))
    found = descend(bounded, SolverOptions(Solver(method=method), scaler, 0, 10_000), Observer())
    assert found.converged
    assert found.point.cost == pytest.approx(peer.fun, rel=1e-7)
    assert found.point.coef[0, 2] == 0
    assert (found.point.coef * signs >= 0).all()
