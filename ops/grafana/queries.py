"""PromQL that the dashboards share."""

CHOSEN_REGIONS = 'region=~"$region"'


def regional(metric: str, *matchers: str) -> str:
    return f"ranwatch_{metric}{{{', '.join([CHOSEN_REGIONS, *matchers])}}}"


def total(metric: str, *matchers: str, by: str = "") -> str:
    return f"sum{f' by ({by}) ' if by else ''}({regional(metric, *matchers)})"


def by_region(metric: str) -> dict[str, str]:
    return {"{{region}}": f"max by (region) ({regional(metric)})"}


def open_alerts(*matchers: str) -> str:
    """Zero, not nothing, while monitors run and none has an alert."""
    return f"{total('open_alerts', *matchers)} or 0 * {total('learnt_ratio')}"


def per_second(metric: str, by: str) -> str:
    return f"sum by ({by}) (rate({metric}[$__rate_interval]))"


def mean_time(summary: str, by: str) -> str:
    return f"{per_second(f'{summary}_sum', by)} / ({per_second(f'{summary}_count', by)} > 0)"
