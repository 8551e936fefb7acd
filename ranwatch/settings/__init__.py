"""Settings, from weakest to strongest: defaults, a TOML file, `RANWATCH_*` variables, `--set key=value`."""

import re
from collections.abc import Iterable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import Annotated, Any
from zoneinfo import available_timezones

from pydantic import field_validator
from pydantic_settings import NoDecode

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
from ranwatch.settings.sources import read_settings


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


def load_settings(files: Iterable[Path] = (), assignments: Iterable[str] = ()) -> Settings:
    """Later files override earlier ones. `assignments` are the `key=value` texts of `--set`."""
    return read_settings(Settings, files, assignments)
