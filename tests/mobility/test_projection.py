import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.linalg import khatri_rao
from scipy.spatial.distance import pdist

from ranwatch.models.mobility import decomposition
from ranwatch.models.mobility.projection import embed, project_step, project_users
from ranwatch.models.mobility.slices import Slices

USERS, STEPS, CELLS, RANK = 9, 12, 7, 5
seeds = given(st.integers(0, 2**32))


def problem(seed):
    random = np.random.default_rng(seed)
    shapes = (CELLS, RANK), (STEPS, RANK), (USERS, STEPS, CELLS)
    return random, *(random.normal(size=shape) for shape in shapes)


def slices_of(tensor):
    cells = np.broadcast_to(np.arange(tensor.shape[2]), tensor.shape)
    return Slices.from_slots(cells, tensor, tensor.any(axis=2), tensor.shape[2])


def low_rank_tensor(rank, steps=STEPS):
    random = np.random.default_rng(rank)
    return np.einsum("ur,tr,cr->utc", *(random.normal(size=(size, rank)) for size in (40, steps, 20)))


@pytest.mark.parametrize("unknown_share", [0, 0.4])
@settings(max_examples=20)
@seeds
def test_equation_9_is_the_least_squares_solution(unknown_share, seed):
    random, cell_factors, time_factors, tensor = problem(seed)
    known = random.random((USERS, STEPS)) >= unknown_share
    known[:, :2] = True
    heard = tensor @ cell_factors * known[..., None]

    found = project_users(heard, known, cell_factors.T @ cell_factors, time_factors)

    for user, steps in enumerate(known):
        design = khatri_rao(time_factors[steps], cell_factors)
        direct = np.linalg.lstsq(design, tensor[user, steps].ravel())[0]
        np.testing.assert_allclose(found[user], direct, rtol=1e-4, atol=1e-6)


def test_a_step_that_nobody_reported_is_left_out():
    _, cell_factors, time_factors, tensor = problem(1)
    gram, known = cell_factors.T @ cell_factors, np.ones((USERS, STEPS), bool)
    known[:, 0] = False
    heard = tensor @ cell_factors * known[..., None]
    np.testing.assert_allclose(
        project_users(heard, known, gram, time_factors),
        project_users(heard[:, 1:], known[:, 1:], gram, time_factors[1:]),
    )


@settings(max_examples=20)
@seeds
def test_a_new_time_step_is_the_least_squares_solution(seed):
    random, cell_factors, _, tensor = problem(seed)
    user_factors = random.normal(size=(USERS, RANK))
    found = project_step(tensor[:, 0] @ cell_factors, cell_factors.T @ cell_factors, user_factors)
    direct = np.linalg.lstsq(khatri_rao(user_factors, cell_factors), tensor[:, 0].ravel())[0]
    np.testing.assert_allclose(found, direct, rtol=1e-5, atol=1e-7)


def test_embeddings_are_as_far_apart_as_the_modelled_slices():
    random, cell_factors, time_factors, _ = problem(2)
    user_factors = random.normal(size=(USERS, RANK))
    points = embed(user_factors, np.ones((USERS, STEPS), bool), cell_factors.T @ cell_factors, time_factors)
    modelled = user_factors @ khatri_rao(time_factors, cell_factors).T
    np.testing.assert_allclose(pdist(points.reshape(USERS, -1)), pdist(modelled), rtol=1e-5)


@pytest.mark.parametrize("rank", [1, 3, 6])
def test_the_singular_values_give_the_rank(rank):
    assert decomposition.estimate_rank(low_rank_tensor(rank), energy_share=0.999) == rank


def test_the_rank_has_a_floor_and_a_ceiling():
    slices, random = slices_of(low_rank_tensor(4)), np.random.default_rng(0)
    assert [decomposition.fit(slices, ranks, None, random).rank for ranks in [(8, 24), (1, 2)]] == [8, 2]


def test_projection_follows_the_window_until_the_data_leaves_the_model():
    tensor = low_rank_tensor(3, steps=STEPS + 1)
    model = decomposition.fit(slices_of(tensor[:, :-1]), (8, 8), None, np.random.default_rng(0)).shifted(1)

    def residual(window, new_step):
        return decomposition.project(model, slices_of(window), new_step)[2]

    tensor[:, -1] *= 3
    assert residual(tensor[:, 1:], new_step=True) < 0.1 < residual(tensor[:, 1:], new_step=False)
    tensor[:, -1] = tensor[::-1, -1].copy()
    assert residual(tensor[:, 1:], new_step=True) > 0.1
