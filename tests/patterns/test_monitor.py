"""Day 0 is a Monday, day 11 is a holiday, and the first training ends day 4."""

import json
from dataclasses import replace
from functools import cache

import numpy as np
import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score

from benchmarks.kpi_feeds import interleaved, records_of
from benchmarks.pattern_driver import PatternDriver, windows_of
from ranwatch.core.calendar import DAY_MS, HOUR_MS, MINUTE_MS, Calendar
from ranwatch.core.inventory import Cells
from ranwatch.core.records import canonical
from ranwatch.producers.simulator.scenarios.patterns import CALENDAR, START_MS, pattern_simulation
from ranwatch.streams.state_codec import encode_state

pytestmark = pytest.mark.filterwarnings("error::RuntimeWarning")

DAY = (pl.col("time_ms") - START_MS) // DAY_MS
HOUR = (pl.col("time_ms") - START_MS) % DAY_MS // HOUR_MS
KPIS = pl.exclude("time_ms", "cell_id", "availability")
TRAFFIC = pl.col("users", "dl_volume", "ul_volume")


@cache
def steady(cells=40):
    simulation = pattern_simulation(0, cells, days=40, changes=0, passing=0)
    return records_of(simulation), simulation.truth["cell_types"]


def calm(days=19, cells=40):
    return steady(cells)[0].filter(days > DAY)


def of_type(name, cells=40):
    return [cell for cell, kind in steady(cells)[1].items() if kind == name]


BUSY, QUIET, OFFICE = (of_type(name)[0] for name in ("busy and good", "quiet and interfered", "offices"))
OF_BUSY = pl.col("cell_id") == BUSY


def altered(records, when, values, columns=KPIS):
    return records.with_columns(pl.when(when).then(values).otherwise(columns).name.keep())


def borrowing(records, cell, donor, when):
    borrowed = records.filter(when, cell_id=donor).with_columns(cell_id=pl.lit(cell))
    return pl.concat([records.filter(~(when & (pl.col("cell_id") == cell))), borrowed])


def day_of(alert):
    return (alert.fired_ms - START_MS) / DAY_MS


def watch(records, **settings):
    return PatternDriver.new(**settings).feed(windows_of(records))


def test_patterns_are_the_planted_types_with_descriptions_statistics_and_importances():
    records, types = calm(5, cells=200), steady(200)[1]
    driver = watch(records)
    assert adjusted_rand_score(list(types.values()), [driver.labels[cell] for cell in types]) > 0.8

    pattern = driver.labels[of_type("far-reaching", 200)[0]]
    members = [cell for cell, label in driver.labels.items() if label == pattern]
    table = driver.monitor.tables()["pattern_statistics"].filter(pattern=pattern)
    distance = table.filter(kpi="ue_distance").row(0, named=True)
    assert "distant users" in distance["description"]
    assert distance["cells"] == len(members)
    actual = records.filter(pl.col("cell_id").is_in(members))["ue_distance"].mean()
    assert distance["p5"] < distance["mean"] == pytest.approx(actual, rel=0.01)
    assert (table.height, table["importance"].sum()) == (23, pytest.approx(1, abs=0.01))


def test_the_topic_the_gauges_and_the_view_agree_with_the_table():
    driver = watch(calm(5))
    labels, current, view = driver.labels, driver.monitor.current(), driver.monitor.view()
    sizes = {pattern: list(labels.values()).count(pattern) for pattern in labels.values()}
    assert {entry["cell_id"]: entry["pattern"] for entry in current.values() if "cell_id" in entry} == labels
    assert {pattern: current[f"pattern/{pattern}"]["size"] for pattern in sizes} == sizes
    gauges = [gauge for gauge in driver.monitor.status().gauges if gauge.name == "pattern_cells"]
    assert {gauge.labels["pattern"]: gauge.value for gauge in gauges} == sizes | {"none": 0}
    assert view["cells"] == labels
    assert {pattern for row in view["som"] for pattern in row} - {None} == set(sizes)
    assert counts_on_the_map(view) == sizes


def counts_on_the_map(view):
    som, counts = np.array(view["som"]), np.array(view["som_counts"])
    return {pattern: counts[som == pattern].sum() for pattern in set(som.flat) - {None}}


def test_a_large_view_lists_small_patterns_whole(monkeypatch):
    monkeypatch.setattr("ranwatch.monitors.patterns.reports._BYTES_OF_CELLS_IN_VIEW", 300)
    driver = watch(calm(5))
    listed, labels = list(driver.monitor.view()["cells"].values()), list(driver.labels.values())
    smallest = min(labels, key=labels.count)
    assert len(listed) < len(labels)
    assert listed.count(smallest) == labels.count(smallest)


def test_it_learns_for_five_whole_working_days():
    driver = watch(calm(7).filter(pl.col("time_ms") >= START_MS + 15 * HOUR_MS))
    assert (driver.monitor.status().learnt, driver.labels, driver.monitor.current()) == (0.8, {}, {})
    driver.feed(windows_of(calm(8).filter(DAY == 7)))
    assert (driver.monitor.status().learnt, len(driver.labels)) == (1, 40)


def test_a_lasting_change_names_both_patterns_and_the_kpis_and_resolves_after_a_week():
    before = watch(calm(5)).labels
    driver = watch(borrowing(calm(26), BUSY, QUIET, DAY >= 14))
    (alert,) = driver.alerts
    evidence = alert.finding.evidence
    assert (alert.cell, day_of(alert), alert.finding.since_ms) == (BUSY, 17, START_MS + 14 * DAY_MS)
    assert alert.resolved_ms == alert.fired_ms + 7 * DAY_MS
    assert (evidence["old_pattern"], evidence["new_pattern"]) == (before[BUSY], before[QUIET])
    assert driver.labels == before | {BUSY: before[QUIET]}

    moved = next(entry for entry in evidence["kpis"] if entry["statistic"] == "mean")
    means = [calm(5).filter(cell_id=cell)[moved["kpi"]].mean() for cell in (BUSY, QUIET)]
    assert [moved["before"], moved["after"]] == pytest.approx(means, rel=0.2)
    assert evidence["new_description"] in alert.finding.summary
    assert f"{evidence['kpis'][0]['after']:g}" in alert.finding.summary
    assert alert.finding.severity == "minor"
    view = driver.monitor.view()
    assert counts_on_the_map(view) == {entry["id"]: entry["size"] for entry in view["patterns"]}


def test_a_change_for_the_better_is_info_and_large_values_have_no_exponent():
    records = borrowing(calm(10), QUIET, BUSY, DAY >= 7).with_columns(pl.col("dl_volume", "ul_volume") * 1e6)
    (alert,) = watch(records.select("time_ms", "cell_id", TRAFFIC, "cqi")).alerts
    assert alert.finding.evidence["old_pattern"] != alert.finding.evidence["new_pattern"]
    assert alert.finding.severity == "info"
    assert ",000 → " in alert.finding.summary


@pytest.mark.parametrize("day", range(14, 21))
def test_on_any_weekday_a_change_is_found_in_four_days_and_two_odd_days_are_not(day):
    records = borrowing(calm(day + 4), BUSY, QUIET, day <= DAY)
    records = borrowing(records, OFFICE, QUIET, DAY.is_between(day - 5, day - 4))
    assert [alert.cell for alert in watch(records).alerts] == [BUSY]


def test_going_back_resolves_the_alert_and_raises_no_other():
    driver = watch(borrowing(calm(19), BUSY, QUIET, DAY.is_between(7, 13)), alert_days=30)
    assert [(day_of(alert), alert.resolved_ms) for alert in driver.alerts] == [(10, START_MS + 17 * DAY_MS)]
    assert driver.labels == watch(calm(5)).labels


def test_a_second_change_is_an_alert_of_its_own():
    records = borrowing(borrowing(calm(), BUSY, QUIET, DAY >= 7), BUSY, of_type("far-reaching")[0], DAY >= 14)
    first, second = watch(records, alert_days=30).alerts
    assert first.resolved_ms == second.fired_ms
    assert first.finding.evidence["new_pattern"] == second.finding.evidence["old_pattern"]


def test_a_gradual_change_is_found():
    share = ((DAY - 5) / 20).clip(0, 1)
    records = calm(32).with_columns(
        pl.when(OF_BUSY).then(pl.col(name) * (1 - share) + quiet * share).otherwise(name).alias(name)
        for name in calm().select(KPIS).columns
        for quiet in [pl.col(name).filter(pl.col("cell_id") == QUIET).first().over("time_ms")]
    )
    driver = watch(records)
    assert {alert.cell for alert in driver.alerts} == {BUSY}
    assert driver.labels[BUSY] == driver.labels[QUIET]


def test_a_cell_unlike_all_others_fits_no_pattern():
    odd = pl.col("^dl_.*$", "cqi", "users", "ul_control_rssi")
    driver = watch(altered(calm(), (pl.col("cell_id") == QUIET) & (DAY >= 14), odd * 30, odd))
    (alert,) = driver.alerts
    assert driver.labels[QUIET] == alert.finding.evidence["new_pattern"] == "none"
    assert "fits no pattern" in alert.finding.summary


def test_long_holidays_raise_nothing():
    fortnight = replace(CALENDAR, holidays=("ES", *(f"2026-05-{day:02}" for day in range(1, 16))))
    empty_office = altered(calm(33), (pl.col("cell_id") == OFFICE) & DAY.is_between(11, 25), KPIS * 0.02)
    assert not PatternDriver.new().feed(windows_of(empty_office, calendar=fortnight)).alerts
    assert watch(empty_office).alerts


@pytest.mark.parametrize("hours", [(0, 23), (7, 21), (0, 5)], ids=["all day", "by day", "by night"])
@pytest.mark.parametrize("cause", ["no traffic", "unavailable", "maintenance"])
def test_hours_out_of_service_shape_nothing(cause, hours):
    out = OF_BUSY & DAY.is_between(7, 16) & HOUR.is_between(*hours)
    records = altered(calm(), out, KPIS * 0.01)
    if cause == "no traffic":
        records = altered(records, out, TRAFFIC * 0, TRAFFIC)
    if cause == "unavailable":
        records = records.with_columns(availability=pl.when(out).then(0.0).otherwise(1.0))
    serviced = set(records.filter(out)["time_ms"]) if cause == "maintenance" else ()
    driver = PatternDriver.new(retrain_days=12).feed(
        replace(window, in_maintenance=frozenset([BUSY])) if window.start_ms in serviced else window
        for window in windows_of(records)
    )
    assert (driver.alerts, driver.monitor.state.trainings) == ([], 2)
    assert driver.labels[BUSY] == driver.labels[of_type("busy and good")[1]]


def test_retraining_keeps_ids_raises_nothing_and_hides_no_change():
    first = watch(calm(5)).labels
    driver = watch(borrowing(calm(), BUSY, QUIET, DAY >= 14), retrain_days=1)
    assert driver.monitor.state.trainings == 10
    assert [(alert.cell, day_of(alert)) for alert in driver.alerts] == [(BUSY, 17)]
    assert np.mean([driver.labels[cell] == first[cell] for cell in first]) >= 0.9


def test_a_shift_of_the_whole_region_retrains_and_alerts_on_no_cell():
    shifted = pl.col("^(dl|ul)_.*(volume|throughput|latency)$")
    records = altered(calm(32), DAY >= 14, shifted * 8, shifted)
    driver, first = watch(records, retrain_days=99), watch(calm(5)).labels
    assert (driver.alerts, driver.monitor.state.trainings) == ([], 2)
    assert np.mean([driver.labels[cell] == first[cell] for cell in first]) >= 0.85
    assert watch(calm(32), retrain_days=99).monitor.state.trainings == 1


def test_a_restored_monitor_gives_the_same_labels_alerts_and_state():
    windows = windows_of(borrowing(calm(), BUSY, QUIET, DAY >= 14))
    unbroken, broken, alerts = (
        PatternDriver.new(retrain_days=6).feed(windows),
        PatternDriver.new(retrain_days=6),
        [],
    )
    for start in range(0, len(windows), 17):
        broken = broken.restored(retrain_days=6).feed(windows[start : start + 17])
        alerts += broken.alerts
    assert broken.labels == unbroken.labels
    assert alerts[0] == unbroken.alerts[0]
    assert encode_state(broken.monitor.state) == encode_state(unbroken.monitor.state)


def test_a_new_level_of_detail_takes_effect_on_the_next_working_day():
    coarse = watch(calm(7), detail="coarse")
    fine = coarse.restored(detail="fine").feed(windows_of(calm(8).filter(DAY == 7)))
    assert len(set(fine.labels.values())) > len(set(coarse.labels.values()))
    assert not fine.alerts


def test_constant_sparse_and_heavy_tailed_kpis_do_no_harm():
    records, random = borrowing(calm(), BUSY, QUIET, DAY >= 14), np.random.default_rng(0)
    rows = records.height
    records = records.with_columns(
        zero=0.0,
        constant=99.7,
        rare=random.poisson(0.002, rows).astype(float),
        mostly_missing=pl.Series(np.where(random.random(rows) < 0.97, np.nan, random.random(rows))).fill_nan(
            None
        ),
        heavy=random.pareto(0.5, rows),
        wrapping=np.where(random.random(rows) < 0.01, 1e300, 5.0),
    )
    driver, plain = watch(records), watch(calm(5)).labels
    assert [(alert.cell, day_of(alert)) for alert in driver.alerts] == [(BUSY, 17)]
    assert adjusted_rand_score(list(plain.values()), list(driver.labels.values())) > 0.75


def test_added_kpis_join_and_dropped_ones_leave_without_an_alert():
    early, late = calm(28).filter(DAY < 8).drop("ue_distance"), calm(28).filter(DAY >= 8).drop("cqi")
    driver = watch(early, retrain_days=99).feed(windows_of(late))
    kpis = set(driver.monitor.tables()["pattern_statistics"]["kpi"])
    assert (driver.alerts, "ue_distance" in kpis, "cqi" in kpis) == ([], True, False)


def test_understood_kpis_come_before_raw_counters_and_their_bins():
    records = calm(1).select("time_ms", "cell_id", "users", **{"a[0]": 1.0, "b": 2.0, "ul_throughput": 3.0})
    kpis = watch(canonical("kpis", records), max_kpis=3).monitor.state.kpis
    assert set(kpis) == {"users", "ul_throughput", "b"}


@pytest.mark.parametrize(
    ("understood", "max_kpis", "used"),
    [
        (["users", "dl_volume", "ul_volume"], 80, 3),
        (["users"], 80, 80),
        (["users", "dl_volume", "ul_volume"], 400, 303),
    ],
)
def test_raw_counters_are_used_only_for_lack_of_understood_kpis_or_on_request(understood, max_kpis, used):
    records = calm(1).select("time_ms", "cell_id", *understood, **{f"pm{n}": 1.0 for n in range(300)})
    assert len(watch(canonical("kpis", records), max_kpis=max_kpis).monitor.state.kpis) == used


def test_the_status_says_when_kpis_are_left_out_or_lacking():
    assert "patterns.max_kpis" in watch(calm(1), max_kpis=5).monitor.status().note
    bare = canonical("kpis", calm(6).select("time_ms", "cell_id", availability=1.0))
    assert "numeric KPI" in watch(bare).monitor.status().note
    assert watch(calm(1)).monitor.status().note == ""


@pytest.mark.parametrize("others", [0, 1, 4])
def test_tiny_regions_of_like_cells(others):
    cells = of_type("busy and good")[: others + 1]
    kept = pl.col("cell_id").is_in(cells)
    quiet = watch(calm().filter(kept))
    assert (quiet.alerts, sorted(quiet.labels)) == ([], sorted(cells))
    changed = watch(borrowing(calm(), BUSY, QUIET, DAY >= 14).filter(kept))
    assert [alert.cell for alert in changed.alerts] == [BUSY]


def test_cells_come_and_go():
    records = calm(14).filter(~OF_BUSY | (DAY >= 7), (pl.col("cell_id") != QUIET) | (DAY < 7))
    windows = windows_of(records)
    driver = PatternDriver.new().feed(windows[: 10 * 24])
    assert driver.labels[BUSY] == driver.labels[of_type("busy and good")[1]]
    assert QUIET in driver.labels
    retired = Cells(retired=[OFFICE])
    driver.feed(replace(window, cells=retired) for window in windows[10 * 24 :])
    assert OFFICE not in driver.labels
    assert not driver.alerts


def test_quarter_hours_give_the_patterns_of_hours():
    quarters = pl.concat(
        calm(5).with_columns(pl.col("time_ms") + index * 15 * MINUTE_MS, KPIS * factor)
        for index, factor in enumerate([0.5, 1.5, 0.75, 1.25])
    )
    hourly, finer = watch(calm(5)), PatternDriver.new().feed(windows_of(quarters, 15 * MINUTE_MS))
    assert finer.labels == hourly.labels
    low = (one.monitor.tables()["pattern_statistics"]["p5"].to_list() for one in (finer, hourly))
    assert next(low) == pytest.approx(next(low), rel=0.01)


def test_a_daily_feed_works():
    records = borrowing(calm(), BUSY, QUIET, DAY >= 14)
    daily = records.group_by(START_MS + DAY * DAY_MS, "cell_id", maintain_order=True).agg(KPIS.mean())
    driver = PatternDriver.new().feed(
        windows_of(canonical("kpis", daily.rename({"literal": "time_ms"})), DAY_MS)
    )
    assert [(alert.cell, day_of(alert)) for alert in driver.alerts] == [(BUSY, 17)]


def test_a_day_without_its_last_hour_is_judged_when_the_next_begins():
    (alert,) = watch(borrowing(calm(), BUSY, QUIET, DAY >= 14).filter(HOUR < 23)).alerts
    assert alert.fired_ms == START_MS + 17 * DAY_MS + HOUR_MS


@settings(max_examples=12, phases=[Phase.generate])
@given(st.integers(0, 10**6), st.integers(1, 7), st.floats(0, 0.9))
def test_any_values_give_finite_json(seed, cells, missing):
    random = np.random.default_rng(seed)
    periods, choices = 60, np.array([0, 0, 1, 1e-30, 1e-12, -3, 7e9, 1e300, -1e300])
    levels = random.choice(choices, (4, cells, 3)).repeat(periods // 4, axis=0).reshape(-1, 3)
    values = np.where(random.random(levels.shape) < missing, np.nan, levels)
    frame = pl.DataFrame(values, ["a", "b", "c"], nan_to_null=True).with_columns(
        time_ms=START_MS + np.arange(periods).repeat(cells) * 12 * HOUR_MS,
        cell_id=pl.Series([str(cell) for cell in range(cells)] * periods),
    )
    driver = PatternDriver.new(retrain_days=15).feed(windows_of(canonical("kpis", frame), 12 * HOUR_MS))
    shown = [driver.monitor.current(), driver.monitor.view(), [one.finding.evidence for one in driver.alerts]]
    assert json.loads(json.dumps(shown, allow_nan=False)) == shown


@pytest.mark.parametrize("earlier_days", [0, 1], ids=["Saturday and Sunday", "Friday and Saturday"])
def test_weekends_and_holidays_are_learnt_without_a_country(earlier_days):
    records = calm(20).filter(DAY > 0).with_columns(pl.col("time_ms") - earlier_days * DAY_MS)
    driver = PatternDriver.new().feed(windows_of(records, calendar=Calendar(CALENDAR.timezone)))
    state = driver.monitor.state
    assert (driver.alerts, state.days_off.weekend) == ([], [5 - earlier_days, 6 - earlier_days])
    assert not {(day - 1) % 7 for day in state.history.days[:, :7].flat if day} & {*state.days_off.weekend}


def test_a_shift_of_all_hours_as_in_ramadan_raises_nothing():
    later = pl.when(DAY >= 8).then(((HOUR + 5) % 24 - HOUR) * HOUR_MS).otherwise(0)
    assert not watch(calm(18).with_columns(pl.col("time_ms") + later)).alerts


@pytest.mark.parametrize("lag_hours", [1.5, 30])
def test_cells_that_trail_across_midnight_keep_their_days_and_their_changes(lag_hours):
    records = borrowing(borrowing(calm(11), BUSY, QUIET, DAY >= 8), OFFICE, QUIET, DAY >= 8)
    trails = pl.col("cell_id").is_in([BUSY, *sorted(set(steady()[1]) - {OFFICE})[::3]])
    sources = (
        (windows_of(records.filter(trails)), lag_hours * HOUR_MS),
        (windows_of(records.filter(~trails)), 0),
    )
    driver, tidy = PatternDriver.new().feed(interleaved(*sources)), watch(records)
    assert sorted((alert.cell, day_of(alert)) for alert in driver.alerts) == sorted(
        [(BUSY, 11), (OFFICE, 11)]
    )
    assert adjusted_rand_score(list(driver.labels.values()), list(tidy.labels.values())) > 0.85
    assert days_of(driver, BUSY) == days_of(tidy, BUSY)


def days_of(driver, cell, kpi="users"):
    """The mean of each day that is remembered."""
    state = driver.monitor.state
    row = state.ids.index(cell)
    means = state.scale.statistics(state.history.profiles[row])[:, 0, state.kpis.index(kpi)]
    days = zip(state.history.days[row].tolist(), means.tolist(), strict=True)
    return {day: pytest.approx(mean, rel=0.005) for day, mean in days if day}


@pytest.mark.parametrize("order", ["oldest first", "shuffled, twice and by column"])
def test_history_that_follows_the_live_feed_is_learnt_at_once(order):
    live_from_ms = START_MS + 7 * DAY_MS + 10 * HOUR_MS
    past = windows_of(calm(8).filter(pl.col("time_ms") < live_from_ms))
    live = windows_of(calm(8).filter(pl.col("time_ms") >= live_from_ms))
    if order != "oldest first":
        past = [replace(one, records=one.records.drop(name)) for one in past for name in ("cqi", "users")]
        np.random.default_rng(0).shuffle(past)
    driver = PatternDriver.new().feed(live[:2])
    for window in past:
        driver.monitor.learn_history(window)
    assert driver.feed(live[2:3]).monitor.status().learnt == 1
    tidy = watch(calm(8))
    assert adjusted_rand_score(list(driver.labels.values()), list(tidy.labels.values())) > 0.85
    if order == "oldest first":
        assert days_of(driver.feed(live[3:]), BUSY) == days_of(tidy, BUSY)


def test_a_day_that_is_sent_again_replaces_the_first_and_misdated_days_change_nothing():
    driver, right = watch(altered(calm(3), DAY == 1, KPIS * 9)), watch(calm(3))
    for shift_days in (0, 365, -365):
        for window in windows_of(
            calm(2).filter(DAY == 1).with_columns(pl.col("time_ms") + shift_days * DAY_MS)
        ):
            driver.monitor.learn_history(window)
    assert days_of(driver, BUSY) == days_of(right, BUSY)


def test_cells_with_different_periods_share_patterns_and_a_new_period_is_no_change():
    finer = pl.col("cell_id").is_in(sorted(set(steady()[1]) - {BUSY})[::2]) | OF_BUSY & (DAY >= 7)
    quarters = pl.concat(
        calm(11)
        .filter(finer)
        .with_columns(pl.col("time_ms") + index * 15 * MINUTE_MS, pl.col("^.*_volume$") / 4)
        for index in range(4)
    )
    sources = (windows_of(calm(11).filter(~finer)), 0), (windows_of(quarters, 15 * MINUTE_MS), 0)
    driver, tidy = PatternDriver.new().feed(interleaved(*sources)), watch(calm(5))
    assert not driver.alerts
    assert adjusted_rand_score(list(driver.labels.values()), list(tidy.labels.values())) > 0.85


def in_quarters(records):
    return pl.concat(records.with_columns(pl.col("time_ms") + index * 15 * MINUTE_MS) for index in range(4))


@pytest.mark.parametrize("period_ms", [15 * MINUTE_MS, HOUR_MS])
@pytest.mark.parametrize(("room", "hours_later"), [(1_000_000, 9), (1, 1)], ids=["small region", "large"])
def test_a_corrected_value_stands_and_its_row_keeps_the_others(monkeypatch, period_ms, room, hours_later):
    right = calm(1) if period_ms == HOUR_MS else in_quarters(calm(1))
    expected = days_of(PatternDriver.new().feed(windows_of(right, period_ms)), BUSY)
    monkeypatch.setattr("ranwatch.monitors.patterns.recent_rows._MOST_VALUES", room)
    spoilt = OF_BUSY & (pl.col("time_ms") == START_MS + 10 * HOUR_MS)
    wrong = altered(right, spoilt, TRAFFIC * 50, TRAFFIC)
    (correction,) = windows_of(right.filter(spoilt).select("time_ms", "cell_id", "users"), period_ms)

    driver = PatternDriver.new().feed(windows_of(wrong.filter(10 + hours_later >= HOUR), period_ms))
    driver = driver.restored()
    driver.monitor.learn_history(correction)
    driver.feed(windows_of(wrong.filter(10 + hours_later < HOUR), period_ms))
    assert days_of(driver, BUSY) == expected
    assert days_of(driver, BUSY, "dl_volume") != days_of(watch(calm(1)), BUSY, "dl_volume")


def test_days_come_out_the_same_however_few_hours_are_kept_while_cells_and_kpis_arrive(monkeypatch):
    records = in_quarters(calm(2)).filter(OF_BUSY | (HOUR >= 5) | (DAY > 0))
    windows = windows_of(records.with_columns(late=pl.when(HOUR >= 9).then("users")), 15 * MINUTE_MS)
    whole_days = PatternDriver.new().feed(windows).monitor.state
    monkeypatch.setattr("ranwatch.monitors.patterns.recent_rows._MOST_VALUES", 10_000)
    few_hours = PatternDriver.new().feed(windows).monitor.state
    assert (len(whole_days.open_days.recent.hours), len(few_hours.open_days.recent.hours)) == (24, 2)
    assert few_hours.history.profiles == pytest.approx(whole_days.history.profiles, abs=0.002, nan_ok=True)


def test_a_map_that_still_fits_is_kept_and_one_that_does_not_is_made_again():
    driver = watch(calm(5), retrain_days=7)
    first = driver.monitor.state.catalogue
    state = driver.feed(windows_of(calm(15).filter(DAY >= 5))).monitor.state
    assert state.trainings == 2 and state.catalogue is first
    driver.feed(windows_of(borrowing(calm(22), BUSY, QUIET, DAY >= 15).filter(DAY >= 15)))
    assert state.trainings == 3 and state.catalogue is not first
