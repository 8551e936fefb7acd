"""The `[clusters]` settings."""

from ranwatch.settings.section import Section


class ClusterSettings(Section):
    count: int | None = None
