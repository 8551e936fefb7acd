"""The `[sleeping_cells]` settings."""

from ranwatch.settings.section import Section


class SleepingCellSettings(Section):
    pass
