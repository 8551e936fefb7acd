"""The `[kpi_outages]` settings."""

from ranwatch.settings.section import Section


class KpiOutageSettings(Section):
    pass
