"""The `[patterns]` settings."""

from ranwatch.settings.section import Section


class PatternSettings(Section):
    pass
