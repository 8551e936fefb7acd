"""The `[planner]` settings."""

from ranwatch.settings.section import Section


class PlannerSettings(Section):
    pass
