"""Searches for the plan of least cost. A plan is a row of option numbers, one for each cell."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from pymoo.algorithms.soo.nonconvex.ga import GA
from pymoo.core.crossover import Crossover
from pymoo.core.mutation import Mutation
from pymoo.core.problem import Problem
from pymoo.core.termination import NoTermination

from ranwatch.models.planning.survey import Indices
from ranwatch.models.radio.antenna import Floats

POPULATION = 60
_OPENING_SHARE, _POLISHING_SHARE = 0.25, 0.15


@dataclass(frozen=True)
class Space:
    cost: Callable[[Indices], Floats]
    """Of each plan in a population."""
    counts: Indices
    """How many options each cell has."""
    present: Indices
    """The plan that changes nothing."""


Search = Callable[[Space, int], Indices]
"""Takes a space and how many plans it may evaluate."""


def greedy(space: Space, evaluations: int, start: Indices | None = None) -> Indices:
    """Makes the best change to a single cell, again and again while one helps."""
    plan = space.present if start is None else start
    cost = space.cost(plan[None])[0]
    cell = np.repeat(np.arange(len(plan)), space.counts)
    option = np.concatenate([np.arange(count) for count in space.counts])
    while evaluations > 0:
        moves = np.flatnonzero(option != plan[cell])[:evaluations]
        plans = np.where(cell[moves, None] == np.arange(len(plan)), option[moves, None], plan)
        if not len(plans) or (costs := space.cost(plans)).min() >= cost:
            break
        plan, cost, evaluations = plans[costs.argmin()], costs.min(), evaluations - len(plans)
    return plan


def genetic(space: Space, evaluations: int) -> Indices:
    """Elitist selection, arithmetic crossover and uniform mutation.

    A greedy plan joins the first generation, and the winner is polished greedily.
    """
    random = np.random.default_rng(0)
    # From plans that change a little to plans that change everything, some of them all in one direction.
    strays = random.random((POPULATION, len(space.counts))) < np.linspace(0, 1.2, POPULATION)[:, None]
    lean = np.exp(random.normal(0, 1, (POPULATION, 1)))
    first = np.where(
        strays, (random.random(strays.shape) ** lean * space.counts).astype(np.intp), space.present
    )
    opening = int(evaluations * _OPENING_SHARE)
    first[1] = greedy(space, opening)
    algorithm = GA(
        POPULATION, first, crossover=_Arithmetic(2, 2), mutation=_Uniform(), eliminate_duplicates=False
    )
    algorithm.setup(_Planning(space), termination=NoTermination(), seed=0)
    generations = max(1, int(evaluations * (1 - _POLISHING_SHARE) - opening) // POPULATION)
    for _ in range(generations):
        algorithm.next()
    return greedy(space, evaluations - opening - generations * POPULATION, algorithm.opt[0].X.astype(np.intp))


class _Planning(Problem):  # type: ignore[misc]
    def __init__(self, space: Space) -> None:
        super().__init__(n_var=len(space.counts), n_obj=1, xl=0, xu=space.counts - 1, vtype=int)
        self.space = space

    def _evaluate(self, plans: Indices, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["F"] = self.space.cost(plans.astype(np.intp))


class _Arithmetic(Crossover):  # type: ignore[misc]
    """`α a + (1 - α) b`, rounded at random so that it also mixes on and off."""

    def _do(
        self, _: _Planning, parents: Indices, *__: Any, random_state: np.random.Generator, **___: Any
    ) -> Indices:
        alpha = random_state.random((parents.shape[1], 1))
        blend = parents[::-1] + alpha * (parents - parents[::-1])
        children: Indices = np.floor(blend + random_state.random(blend.shape)).astype(np.intp)
        return children


class _Uniform(Mutation):  # type: ignore[misc]
    def _do(
        self, problem: _Planning, plans: Indices, *_: Any, random_state: np.random.Generator, **__: Any
    ) -> Indices:
        mutated = random_state.random(plans.shape) < 1.5 / plans.shape[1]
        return np.where(mutated, random_state.integers(problem.space.counts, size=plans.shape), plans)
