import numpy as np
import polars as pl
import pytest
from hypothesis import given
from hypothesis import strategies as st

from ranwatch.models.diffusion.classifier import FAILURE, FEATURES, PERIODIC, Classifier
from ranwatch.models.diffusion.diffusion_map import DiffusionMap
from ranwatch.monitors.sleeping_cells.dominance import DominanceMap, place_keys
from ranwatch.monitors.sleeping_cells.roster import ServingCells
from ranwatch.monitors.sleeping_cells.users import best_of_each, crowd_weights, distinct, mixed, sketch


def users(count):
    return mixed(np.arange(1, count + 1, dtype=np.uint64))


def test_nystrom_puts_landmarks_at_their_diffusion_coordinates():
    points = np.random.default_rng(0).normal(size=(60, 4))
    fitted = DiffusionMap.fit(points, dimensions=3)
    weights = np.exp(-np.square(points[:, None] - points).sum(axis=2) / fitted.epsilon)
    eigenvalues = np.sort(np.linalg.eigvals(weights / weights.sum(axis=1, keepdims=True)).real)[::-1]
    np.testing.assert_allclose(fitted.embed(points), eigenvalues[1:4] * fitted.eigenvectors, atol=1e-5)
    assert np.isfinite(fitted.embed(np.full((1, 4), 1e4))).all()


def reports_around(level, count, features, seed=0):
    rows = np.random.default_rng(seed).normal(level, 1, (count, len(FEATURES))).astype(np.float32)
    rows[:, features:] = np.nan
    return rows


@pytest.mark.parametrize("features", [8, 10])
def test_each_class_is_labelled(features):
    levels = (0, -3, -6)
    classifier = Classifier.fit(
        [reports_around(level, count, features) for level, count in zip(levels, (900, 200, 40), strict=True)],
        0,
    )
    for label, level in enumerate(levels):
        assert (classifier.label(reports_around(level, 200, features, seed=1)) == label).mean() > 0.9


def test_without_link_failures_the_worst_reports_stand_in():
    classifier = Classifier.fit([reports_around(0, count, 10) for count in (3000, 0, 0)], seed=0)
    assert (classifier.label(reports_around(0, 200, 10, seed=1)) == PERIODIC).mean() > 0.9
    weak = reports_around(0, 200, 10, seed=1)
    weak[:, [0, 1, 8, 9]] -= 3
    assert (classifier.label(weak) == FAILURE).mean() > 0.8


def test_a_place_changes_hands_unless_its_owner_is_frozen():
    place, other_carrier = (place_keys(np.array([60.0]), np.array([25.0]), np.array([n]), 60) for n in (1, 2))
    dominance = DominanceMap()

    def owner_after_visits(serving, frozen):
        for user in users(120):
            dominance.learn(place, np.array([serving]), np.array([-90.0]), user[None], np.arange(3) == frozen)
        return dominance.look_up(place).owner[0]

    assert owner_after_visits(1, frozen=0) == 1
    dominance.make_room(1000)
    assert owner_after_visits(2, frozen=1) == 1
    assert dominance.look_up(other_carrier).owner[0] == 0
    for _ in range(3):
        owner_after_visits(2, frozen=0)
    assert owner_after_visits(2, frozen=0) == 2


@given(st.lists(st.tuples(st.integers(0, 9), st.integers(0, 1000)), min_size=1), st.integers(0, 10**9))
def test_a_user_speaks_at_most_once_and_with_its_best_report(reports, salt):
    user, merit = np.array(reports).T
    rows, _ = best_of_each(user.astype(np.uint64), merit, salt, at_most=100)
    assert len(set(user[rows])) == len(rows) >= len(set(user)) - 1
    assert all(merit[row] == merit[user == user[row]].max() for row in rows)


@pytest.mark.parametrize("count", [1, 10, 60])
def test_repeats_do_not_add_to_the_count_of_user_hashes(count):
    user = np.tile(users(count), 20)
    nobody, counted = distinct(sketch(np.ones(len(user), np.int64), 2, user[None])[0])
    assert (nobody, counted) == (0, pytest.approx(count, rel=0.3))


def test_a_crowd_in_one_spot_weighs_as_two_users():
    weights = crowd_weights(np.concatenate([np.repeat(users(1), 500), users(41)[1:]]))
    assert (weights[:500].sum(), weights[500:].mean()) == pytest.approx((2, 1), rel=0.05)


@given(*[st.sets(st.text(max_size=3), max_size=30)] * 3)
def test_the_roster_numbers_exactly_its_cells_and_reuses_numbers(first, removed, second):
    roster = ServingCells()
    roster.admit(first)
    roster.remove(roster.flags(removed))
    roster.admit(second - (first - removed))
    kept, asked = first - removed | second, [*sorted(first | removed | second), None]
    numbers = roster.numbers(pl.Series(asked, dtype=pl.String).hash().to_numpy())
    assert [roster.ids[number] for number in numbers] == [cell if cell in kept else None for cell in asked]
    assert len(roster.ids) <= 1.04 * (1 + max(len(first), len(kept)))
