import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays

from ranwatch.models.drift import DriftTest
from ranwatch.models.patterns import som
from ranwatch.models.patterns.daily import DayStatistics
from ranwatch.models.patterns.features import LogScale, Space
from ranwatch.models.stable_ids import keep_ids
from ranwatch.monitors.patterns.descriptions import describe


@given(st.lists(st.floats(-1e6, 1e6, width=32) | st.just(np.nan), min_size=1, max_size=25), st.randoms())
def test_running_statistics_are_numpys_in_any_order_and_with_repeats(hours, random):
    day, order = DayStatistics.blank(1, 1), np.array(random.sample(range(len(hours)), len(hours)))
    pieces = np.array_split(order, random.randint(1, len(hours)))
    for piece in random.sample(2 * pieces, 2 * len(pieces)):
        day.add(np.array([0]), np.array(hours, np.float32)[piece, None, None], piece[:, None])
    known = np.array(hours)[~np.isnan(hours)]
    statistics, count = day.summary(np.array([0]))
    assert count == [len(known)]
    if not len(known):
        assert np.isnan(statistics).all()
        return
    mean, deviation, low, high = statistics.ravel()
    tolerance = 1e-5 * np.abs(known).max() + 1e-12
    assert (mean, deviation) == pytest.approx((known.mean(), known.std()), abs=tolerance)
    assert low == np.percentile(known, 5, method="nearest")
    assert high == -np.percentile(-known, 5, method="nearest")


def test_the_log_scale_keeps_narrow_negative_and_huge_values():
    means = np.array([[99.90, -118.2, 4e10, 0], [99.91, -117.9, 2e8, 0], [99.95, -104.0, 0, 0]], np.float32)
    statistics = np.repeat(means[:, None], 4, axis=1)
    scale = LogScale.blank().select(np.full(4, -1))
    scale.learn(statistics)
    decoded = scale.statistics(scale.profiles(statistics))[:, 0]
    assert decoded[:, :2] == pytest.approx(means[:, :2], abs=0.005)
    assert decoded[:, 2:] == pytest.approx(means[:, 2:], rel=0.005)


def test_a_copy_of_a_kpi_in_any_unit_changes_no_distance():
    def distances(statistics):
        scale = LogScale.blank().select(np.full(statistics.shape[-1], -1))
        scale.learn(statistics[:, 0])
        days = scale.profiles(statistics)
        points = Space.fit(days).points(days[:, 0])
        return np.linalg.norm(points - points[0], axis=1)

    statistics = np.random.default_rng(0).lognormal(size=(30, 5, 4, 3)).astype(np.float32)
    with_copies = np.concatenate([statistics, statistics[..., :2] * np.float32([1, 100])], axis=-1)
    assert distances(with_copies) == pytest.approx(distances(statistics), rel=1e-3)


def merged_as_the_paper_says(neurons, threshold):
    groups = [({index}, neuron) for index, neuron in enumerate(neurons)]
    while len(groups) > 1:
        pairs = ((i, j) for j in range(len(groups)) for i in range(j))
        gap, i, j = min((np.linalg.norm(groups[i][1] - groups[j][1]), i, j) for i, j in pairs)
        if gap > threshold:
            break
        members, neuron = groups.pop(j)
        groups[i] = (groups[i][0] | members, (groups[i][1] + neuron) / 2)
    return {frozenset(members) for members, _ in groups}


@given(st.integers(0, 1000), st.floats(0.1, 4))
def test_merging_is_the_papers_loop(seed, threshold):
    neurons = np.random.default_rng(seed).normal(size=(12, 4))
    labels = som.merge(neurons, threshold)
    groups = {frozenset(np.flatnonzero(labels == label).tolist()) for label in labels}
    assert groups == merged_as_the_paper_says(neurons, threshold)


def test_merging_does_not_depend_on_the_number_of_kpis():
    neurons = np.random.default_rng(0).normal(size=(40, 3))
    repeated = np.tile(neurons, 50)
    counts = []
    for detail in som.COEFFICIENTS:
        few, many = (som.merge(one, som.merge_threshold(one, detail)) for one in (neurons, repeated))
        assert few.tolist() == many.tolist()
        counts.append(few.max() + 1)
    assert 1 < counts[0] < counts[1] < counts[2]


def test_a_description_names_one_of_several_kpis_that_move_together():
    cells = np.random.default_rng(0).normal(size=(50, 5))
    cells[:, 1] = cells[:, 0]
    patterns = np.array([[2, 2.1, -1.6, 1, 0], [0.1, 0.1, 0, 0, 0]])
    assert describe(["users", "max_users", "cqi", "ue_distance", "latency"], patterns, cells) == [
        "many users, low CQI, distant users",
        "close to the region's average",
    ]


@given(arrays(np.int64, 30, elements=st.integers(-1, 5)), st.permutations(range(6)))
def test_renamed_groups_get_their_ids_back(old, renaming):
    ids, next_id = keep_ids(old, np.array([*renaming, -1])[old], next_id=6)
    assert (ids.tolist(), next_id) == (old.tolist(), 6)


def test_the_larger_part_of_a_split_keeps_the_id():
    assert keep_ids([4, 4, 4, 4, 4], [0, 0, 1, 1, 1], next_id=9)[0].tolist() == [9, 9, 4, 4, 4]


def test_drift_is_a_lasting_rise_and_its_history_is_bounded():
    test, history = DriftTest(tolerance=0.05, threshold=0.5, max_length=40), []
    for error in np.random.default_rng(0).normal(1, 0.05, 200):
        history = test.extended(history, error)
        assert not test.drifted(history)
    assert len(history) == 40
    assert not test.drifted([*history, *[0.5] * 5])
    assert test.drifted([*history, *[1.3] * 5])


def test_patterns_that_differ_only_in_degree_are_told_apart():
    patterns = np.array([[0.5], [1.1], [-1.0]])
    assert describe(["users"], patterns, patterns) == [
        "many users; least marked",
        "many users; most marked",
        "few users",
    ]
