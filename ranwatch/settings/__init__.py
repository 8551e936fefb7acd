"""Settings, from weakest to strongest: defaults, a TOML file, `RANWATCH_*` variables, `--set key=value`."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from dataclasses import replace
from functools import reduce
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import ValidationError, field_validator
from pydantic_settings import BaseSettings, EnvSettingsSource, NoDecode, SettingsConfigDict, SettingsError

from ranwatch.errors import InputError
from ranwatch.local_time import Calendar, holiday_dates
from ranwatch.settings.clusters import ClusterSettings
from ranwatch.settings.console import ConsoleSettings
from ranwatch.settings.feed import FeedSettings
from ranwatch.settings.handover_outages import HandoverOutageSettings
from ranwatch.settings.imports import ImportSettings
from ranwatch.settings.kafka import KafkaSettings
from ranwatch.settings.kpi_outages import KpiOutageSettings
from ranwatch.settings.mobility import MobilitySettings
from ranwatch.settings.patterns import PatternSettings
from ranwatch.settings.planner import PlannerSettings
from ranwatch.settings.section import Section
from ranwatch.settings.sleeping_cells import SleepingCellSettings


class Settings(Section):
    timezone: str = "UTC"
    """For the daily cycle and for times without a zone, such as Europe/Helsinki."""
    holidays: Annotated[tuple[str, ...], NoDecode] = ()
    """Country codes (FI, DE-BY) and dates."""
    monitors: Annotated[tuple[str, ...], NoDecode] = ()
    """The monitors to run. Unset: all."""

    feed: FeedSettings = FeedSettings()
    kafka: KafkaSettings = KafkaSettings()
    sleeping_cells: SleepingCellSettings = SleepingCellSettings()
    kpi_outages: KpiOutageSettings = KpiOutageSettings()
    handover_outages: HandoverOutageSettings = HandoverOutageSettings()
    mobility: MobilitySettings = MobilitySettings()
    patterns: PatternSettings = PatternSettings()
    clusters: ClusterSettings = ClusterSettings()
    planner: PlannerSettings = PlannerSettings()
    console: ConsoleSettings = ConsoleSettings()
    imports: ImportSettings = ImportSettings()

    @property
    def calendar(self) -> Calendar:
        return Calendar(self.timezone, self.holidays)

    @property
    def has_calendar(self) -> bool:
        return bool(self.model_fields_set & {"timezone", "holidays"})

    def overriding(self, published: Mapping[str, Calendar]) -> dict[str, Calendar]:
        """Calendars that came with the data, by region, overridden by what these settings state."""
        stated = {key: getattr(self, key) for key in self.model_fields_set & {"timezone", "holidays"}}
        return {region: replace(calendar, **stated) for region, calendar in published.items()}

    @field_validator("timezone")
    @classmethod
    def _known_zone(cls, name: str) -> str:
        spelling = {zone.lower(): zone for zone in available_timezones()}
        if name.lower() not in spelling:
            raise ValueError(f"{name!r} is not a time zone; give one such as Europe/Helsinki")
        return spelling[name.lower()]

    @field_validator("holidays", "monitors", mode="before")
    @classmethod
    def _listed(cls, value: Any) -> list[str]:
        if isinstance(value, list | tuple):
            return [str(item) for item in value]
        return re.findall(r"[\w-]+", str(value))

    @field_validator("holidays")
    @classmethod
    def _known_holidays(cls, entries: tuple[str, ...]) -> tuple[str, ...]:
        for entry in entries:
            holiday_dates(entry, 2000)
        return entries


class _Variables(BaseSettings, Settings):
    model_config = SettingsConfigDict(env_prefix="RANWATCH_")


def load_settings(files: Iterable[Path] = (), assignments: Iterable[str] = ()) -> Settings:
    """Later files override earlier ones. `assignments` are the `key=value` texts of `--set`."""
    layers = [*map(_read_file, files), *_read_variables(), *map(_read_assignment, assignments)]
    try:
        return Settings.model_validate(reduce(_merge, layers))
    except ValidationError as error:
        # Not the error's own text: that shows the values, and one may be a password.
        problem = error.errors()[0]
        cause = "there is no such setting" if problem["type"] == "extra_forbidden" else problem["msg"]
        key = ".".join(map(str, problem["loc"]))
        raise InputError(f"setting {key}: {cause.removeprefix('Value error, ')}") from None


def _read_file(path: Path) -> dict[str, Any]:
    try:
        return tomllib.loads(path.read_text("utf-8-sig"))
    except (OSError, ValueError) as error:
        raise InputError(f"{path}: {getattr(error, 'strerror', error)}") from None


def _read_variables() -> list[dict[str, Any]]:
    """Both RANWATCH_CLUSTERS__COUNT and RANWATCH_CLUSTERS_COUNT mean `clusters.count`."""
    try:
        single, double = (
            EnvSettingsSource(_Variables, env_nested_delimiter=delimiter, env_nested_max_split=1)()
            for delimiter in ("_", "__")
        )
    except SettingsError as error:
        raise InputError(f"RANWATCH_* variables: {error}") from None
    for name, section in single.items():
        if isinstance(section, dict):
            single[name] = {key: value for key, value in section.items() if not key.startswith("_")}
    return [single, double]


def _read_assignment(text: str) -> dict[str, Any]:
    key, equals, written = text.partition("=")
    if not equals:
        raise InputError(f"--set {key}: expected key=value, such as clusters.count=10")
    value: Any = written.strip()
    if value.startswith("["):
        value = [item.strip(" \"'") for item in value.strip("[]").split(",") if item.strip()]
    *sections, name = key.strip().split(".")
    return reduce(lambda inner, section: {section: inner}, reversed(sections), {name: value})


def _merge(weak: dict[str, Any], strong: dict[str, Any]) -> dict[str, Any]:
    merged = dict(weak)
    for key, value in strong.items():
        both_sections = isinstance(value, dict) and isinstance(weak.get(key), dict)
        merged[key] = _merge(weak[key], value) if both_sections else value
    return merged
