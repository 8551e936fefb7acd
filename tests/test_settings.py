from datetime import date

import pytest

from ranwatch.errors import InputError
from ranwatch.settings import load_settings


def test_each_source_overrides_the_weaker_ones_key_by_key(tmp_path, monkeypatch):
    file = tmp_path / "ranwatch.toml"
    file.write_text('timezone = "Asia/Tokyo"\n[feed]\ngrace_s = 1\nidle_s = 1\nsilent_after_s = 1\n')
    monkeypatch.setenv("RANWATCH_FEED__IDLE_S", "2")
    monkeypatch.setenv("RANWATCH_FEED_SILENT_AFTER_S", "2")
    monkeypatch.setenv("RANWATCH_CLUSTERS_COUNT", "7")
    settings = load_settings([file], ["feed.silent_after_s=3"])
    assert (settings.feed.grace_s, settings.feed.idle_s, settings.feed.silent_after_s) == (1, 2, 3)
    assert (settings.timezone, settings.clusters.count) == ("Asia/Tokyo", 7)


@pytest.mark.parametrize("written", ["FI,2027-03-03", '["fi", "2027-03-03"]'])
def test_holidays_are_countries_and_dates(written):
    calendar = load_settings([], [f"holidays={written}"]).calendar
    assert [calendar.is_holiday(date(2027, *day)) for day in [(12, 6), (3, 3), (3, 4)]] == [True, True, False]


def test_an_error_names_the_key_and_never_shows_a_password():
    with pytest.raises(InputError, match=r"kafka\.pasword") as raised:
        load_settings([], ["kafka.pasword=hunter2"])
    assert "hunter2" not in str(raised.value)
