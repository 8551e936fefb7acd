"""The CP model of one neighbourhood: fitted by TensorLy now and then, and moved on by projection between."""

import msgspec
import numpy as np

from ranwatch.core.arrays import Flags, Floats, Ints
from ranwatch.models.mobility.projection import embed, project_step, project_users
from ranwatch.models.mobility.slices import Slices

MAX_CELLS = 64
_ENERGY_IN_RANK = 0.95
_ENERGY_IN_CELLS = 0.98
_COLD_SWEEPS, _WARM_SWEEPS = 8, 4
_SHRINKAGE = 1e-4
"""Keeps the sweeps solvable when the rank exceeds what the data holds. The tensor is scaled to norm 1."""


class CpModel(msgspec.Struct, frozen=True):
    """The cell and time factors of a CP decomposition. Eq. 9 gives the user factors when they are needed."""

    cells: np.ndarray
    cell_factors: np.ndarray
    """(cells, rank), in columns of length 1."""
    time_factors: np.ndarray
    """(steps, rank)"""

    @property
    def rank(self) -> int:
        return int(self.cell_factors.shape[1])

    def shifted(self, steps: int) -> "CpModel":
        """The model some steps later, with nothing known of them."""
        time_factors = np.zeros_like(self.time_factors)
        kept = self.time_factors[steps:]
        time_factors[: len(kept)] = kept
        return CpModel(self.cells, self.cell_factors, time_factors)


def estimate_rank(tensor: Floats, energy_share: float = _ENERGY_IN_RANK) -> int:
    """The most singular values that any mode needs for that share of the energy (eq. 7)."""
    needed = []
    for mode, size in enumerate(tensor.shape):
        unfolded = np.moveaxis(tensor, mode, 0).reshape(size, -1)
        gram = unfolded @ unfolded.T if size <= unfolded.shape[1] else unfolded.T @ unfolded
        needed.append(_leading(np.linalg.eigvalsh(gram)[::-1], energy_share))
    return max(needed)


def fit(
    slices: Slices, ranks: tuple[int, int], earlier: CpModel | None, random: np.random.Generator
) -> CpModel:
    """Decompose the slices over the cells that matter to them, starting from the `earlier` model if any."""
    from tensorly.decomposition import parafac

    cells = _main_cells(slices)
    tensor = np.ascontiguousarray(slices.dense(cells))
    tensor /= np.linalg.norm(tensor)
    rank = int(np.clip(estimate_rank(tensor), *ranks))
    cell_factors, time_factors = _starting_factors(tensor, cells, rank, earlier, random)
    # The first sweep begins by solving for the users, so their starting factors are never read.
    start = [np.ones((len(slices), rank), np.float32), time_factors, cell_factors]
    _, (_, time_factors, cell_factors) = parafac(
        tensor,
        rank,
        n_iter_max=_WARM_SWEEPS if earlier else _COLD_SWEEPS,
        init=(np.ones(rank, np.float32), start),
        tol=0,
        l2_reg=_SHRINKAGE,
    )
    return CpModel(cells, _unit_columns(cell_factors), _unit_columns(time_factors))


def project(model: CpModel, slices: Slices, new_step: bool) -> tuple[CpModel, Floats, float]:
    """The model, the users' embeddings, and the share of their energy that it leaves unexplained.

    With `new_step`, the last time factors are solved first, from what the earlier steps say of the users.
    """
    heard = slices.dense(model.cells).reshape(slices.known.size, -1) @ model.cell_factors
    heard = heard.reshape(len(slices), slices.steps, model.rank).astype(np.float64)
    cell_factors, time_factors = model.cell_factors.astype(np.float64), model.time_factors.astype(np.float64)
    gram, known = cell_factors.T @ cell_factors, slices.known
    if new_step and (guides := _guides(known)).any():
        before = project_users(heard[guides, :-1], known[guides, :-1], gram, time_factors[:-1])
        time_factors[-1] = project_step(heard[guides, -1], gram, before)
        model = CpModel(model.cells, model.cell_factors, time_factors.astype(np.float32))
    embeddings = embed(project_users(heard, known, gram, time_factors), known, gram, time_factors)
    # A projection is orthogonal to its residual, so the slices need not be rebuilt.
    explained = np.vdot(embeddings, embeddings) / np.vdot(slices.levels_db, slices.levels_db)
    return model, embeddings, float(np.clip(1 - explained, 0, 1))


def _guides(known: Flags) -> Flags:
    """Users at the new step with enough of a past for their factors to be trusted."""
    past = known[:, :-1].sum(axis=1) * known[:, -1]
    return (past > 0) & (past >= 0.75 * past.max())


def _leading(descending: Floats, share: float) -> int:
    total = np.cumsum(descending)
    return int(np.argmax(total >= share * total[-1])) + 1


def _main_cells(slices: Slices) -> Ints:
    energy = np.bincount(slices.cells, np.einsum("kt,kt->k", slices.levels_db, slices.levels_db)).astype(
        np.float64
    )
    heard = np.flatnonzero(energy)
    heard = heard[np.argsort(-energy[heard], kind="stable")]
    return np.sort(heard[: min(MAX_CELLS, _leading(energy[heard], _ENERGY_IN_CELLS))]).astype(np.int32)


def _starting_factors(
    tensor: Floats, cells: Ints, rank: int, earlier: CpModel | None, random: np.random.Generator
) -> tuple[Floats, Floats]:
    """Each component starts as one user's stay at one cell, which is what components end up as."""
    users, steps, _ = tensor.shape
    user = np.resize(random.permutation(users), rank)
    strength = tensor[user].max(axis=2)
    step = (strength * random.random((rank, steps))).argmax(axis=1)
    cell_factors = _unit_columns(tensor[user, step].T ** 2)
    time_factors = _unit_columns(np.einsum("rtc,cr->tr", tensor[user], cell_factors) ** 2)
    if earlier is not None:
        _, here, there = np.intersect1d(cells, earlier.cells, assume_unique=True, return_indices=True)
        remaining = np.linalg.norm(earlier.cell_factors[there], axis=0)
        # Components about cells that have been left behind make room for those about new ones.
        kept = np.argsort(-remaining * np.linalg.norm(earlier.time_factors, axis=0), kind="stable")
        kept = kept[remaining[kept] > 0.7][: 3 * rank // 4]
        cell_factors[:, : len(kept)] = 0
        cell_factors[here, : len(kept)] = earlier.cell_factors[np.ix_(there, kept)]
        time_factors[:, : len(kept)] = _unit_columns(earlier.time_factors[:, kept])
    # Components that start equal would stay equal.
    return (
        cell_factors + 0.03 * random.random(cell_factors.shape, np.float32),
        time_factors + 0.03 * random.random(time_factors.shape, np.float32),
    )


def _unit_columns(factors: Floats) -> Floats:
    return factors / np.maximum(np.linalg.norm(factors, axis=0), 1e-20)
