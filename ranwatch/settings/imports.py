"""The `[imports]` settings."""

from ranwatch.settings.section import Section


class ImportSettings(Section):
    pass
