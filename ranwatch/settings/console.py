"""The `[console]` settings."""

from ranwatch.settings.section import Section


class ConsoleSettings(Section):
    pass
