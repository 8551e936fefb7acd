"""The `[handover_outages]` settings."""

from ranwatch.settings.section import Section


class HandoverOutageSettings(Section):
    pass
