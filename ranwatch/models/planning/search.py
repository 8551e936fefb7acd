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
_MUTATIONS = 2
_POLISHING_SHARE = 0.3


@dataclass(frozen=True)
class Space:
    cost: Callable[[Indices], Floats]
    """Of each plan in a population."""
    counts: Indices
    """How many options each cell has."""
    start: Indices
    """The plan to start from."""


Search = Callable[[Space, int], Indices]
"""Takes a space and how many plans it may evaluate."""


class Scorer:
    """Evaluates no plan twice, stops at its budget, and remembers the best."""

    def __init__(self, space: Space, evaluations: int) -> None:
        self.space, self.left = space, evaluations
        self._known: dict[bytes, float] = {}
        self.best, self.least = space.start, np.inf
        self(space.start[None])

    def __call__(self, plans: Indices) -> Floats:
        """Plans beyond the budget cost infinity."""
        keys = [plan.tobytes() for plan in plans.astype(np.int8)]
        rows = list({key: row for row, key in enumerate(keys) if key not in self._known}.values())[
            : self.left
        ]
        if rows:
            costs = self.space.cost(plans[rows])
            self._known.update(zip([keys[row] for row in rows], costs.tolist(), strict=True))
            self.left -= len(rows)
            if costs.min() < self.least:
                self.best, self.least = plans[rows[costs.argmin()]], costs.min()
        return np.array([self._known.get(key, np.inf) for key in keys])

    def descend(self, plan: Indices, moves: Callable[[Indices], Indices], keep: int = 0) -> Indices:
        """Takes the best move while one helps and more than `keep` evaluations are left."""
        while self.left > keep:
            plans = np.vstack([plan, moves(plan)])
            if not (winner := self(plans).argmin()):
                break
            plan = plans[winner]
        return plan

    def single_changes(self, plan: Indices) -> Indices:
        cell = np.repeat(np.arange(len(plan)), self.space.counts)
        option = np.concatenate([np.arange(count) for count in self.space.counts])
        return np.where(cell[:, None] == np.arange(len(plan)), option[:, None], plan)

    def paired_steps(self, plan: Indices) -> Indices:
        """One cell takes its next option and another its previous one: for switches, a swap."""
        unit = np.eye(len(plan), dtype=np.intp)
        plans = (plan + unit[:, None] - unit).reshape(-1, len(plan))
        return np.vstack(
            [self.single_changes(plan), plans[((plans >= 0) & (plans < self.space.counts)).all(axis=1)]]
        )


def greedy(space: Space, evaluations: int) -> Indices:
    """Makes the best change to a single cell, again and again while one helps."""
    scorer = Scorer(space, evaluations)
    return scorer.descend(space.start, scorer.single_changes)


def genetic(space: Space, evaluations: int) -> Indices:
    """Elitist selection, arithmetic crossover and uniform mutation.

    The winner and a greedy plan are both polished by small steps, and the better one is taken.
    """
    scorer = Scorer(space, evaluations)
    opening = scorer.descend(space.start, scorer.single_changes, keep=evaluations // 2)
    random = np.random.default_rng(0)
    # From plans that change a little to plans that change everything, some of them all in one direction.
    strays = random.random((POPULATION, len(space.counts))) < np.linspace(0, 1.2, POPULATION)[:, None]
    lean = np.exp(random.normal(0, 1, (POPULATION, 1)))
    first = np.where(
        strays, (random.random(strays.shape) ** lean * space.counts).astype(np.intp), space.start
    )
    algorithm = GA(
        POPULATION, first, crossover=_Arithmetic(2, 2), mutation=_Uniform(), eliminate_duplicates=True
    )
    algorithm.setup(_Planning(scorer), termination=NoTermination(), seed=0)
    for _ in range(1 + evaluations // POPULATION):
        algorithm.next()
        if scorer.left < evaluations * _POLISHING_SHARE:
            break
    for plan, keep in ((algorithm.pop[0].X.astype(np.intp), scorer.left // 2), (opening, 0)):
        scorer.descend(plan, scorer.paired_steps, keep)
    return scorer.best


class _Planning(Problem):  # type: ignore[misc]
    def __init__(self, scorer: Scorer) -> None:
        space = scorer.space
        super().__init__(n_var=len(space.counts), n_obj=1, xl=0, xu=space.counts - 1, vtype=int)
        self.space, self._scorer = space, scorer

    def _evaluate(self, plans: Indices, out: dict[str, Any], *_: Any, **__: Any) -> None:
        out["F"] = self._scorer(plans.astype(np.intp))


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
        mutated = random_state.random(plans.shape) < _MUTATIONS / plans.shape[1]
        return np.where(mutated, random_state.integers(problem.space.counts, size=plans.shape), plans)
