"""The `[mobility]` settings."""

from ranwatch.settings.section import Section


class MobilitySettings(Section):
    pass
