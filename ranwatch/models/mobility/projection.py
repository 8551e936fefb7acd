"""Least squares on fixed CP factors: eq. 9 of the paper for users, and its counterpart for a new time step.

With cell factors A, time factors C and user factors B, a user's slice is S ≈ A diag(b) Cᵀ. Both solutions
need the data only as `heard`, each slice times A: (users, steps, rank), zero at unknown steps.
"""

from functools import cache

import numpy as np

from ranwatch.core.arrays import Flags, Floats

_RIDGE = 1e-9
"""Relative. It only picks the smallest solution where too few steps are known for a single one."""
_USERS_PER_SOLVE = 2048
_identity = cache(np.eye)


def project_users(heard: Floats, known: Flags, cell_gram: Floats, time_factors: Floats) -> Floats:
    """Eq. 9 for all users at once: b = ((AᵀA) ∘ (CᵀC))⁻¹ (A ⊙ C)ᵀ vec(S). Returns (users, rank).

    `cell_gram` is AᵀA. A user with unknown steps gets a Gram matrix of its own that leaves them out.
    """
    rank = len(cell_gram)
    moments = np.einsum("utr,tr->ur", heard, time_factors)
    reported = known.any(axis=0)
    gram = cell_gram * (time_factors[reported].T @ time_factors[reported])
    ridge = _ridge(gram)
    user_factors: Floats = np.linalg.solve(gram + ridge, moments.T).T
    partial = np.flatnonzero((known != reported).any(axis=1))
    if len(partial):
        gram_of_step = (cell_gram * time_factors[:, :, None] * time_factors[:, None, :]).reshape(-1, rank**2)
        for users in np.array_split(partial, 1 + len(partial) // _USERS_PER_SOLVE):
            grams = (known[users] @ gram_of_step).reshape(-1, rank, rank) + ridge
            user_factors[users] = np.linalg.solve(grams, moments[users, :, None])[..., 0]
    return user_factors


def project_step(heard: Floats, cell_gram: Floats, user_factors: Floats) -> Floats:
    """A new row of C: c = ((AᵀA) ∘ (BᵀB))⁻¹ (A ⊙ B)ᵀ vec(X). `heard` is (users, rank), at that step."""
    gram = cell_gram * (user_factors.T @ user_factors)
    return np.linalg.solve(gram + _ridge(gram), np.einsum("ur,ur->r", heard, user_factors))


def embed(user_factors: Floats, known: Flags, cell_gram: Floats, time_factors: Floats) -> Floats:
    """(users, steps, rank), as far apart as the users' modelled slices are; zero at unknown steps.

    This is the Khatri-Rao metric. CP components are far from orthogonal, so plain factors mislead.
    """
    root = np.linalg.cholesky(cell_gram + _ridge(cell_gram))
    of_steps = (time_factors.T[:, :, None] * root[:, None, :]).reshape(len(root), -1)
    embeddings = (user_factors @ of_steps).astype(np.float32).reshape(*known.shape, len(root))
    embeddings[~known] = 0
    return embeddings


def _ridge(gram: Floats) -> Floats:
    return _identity(len(gram)) * (_RIDGE * gram.trace() / len(gram) + 1e-30)
