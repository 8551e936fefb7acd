"""`python -m ops.grafana.generate` writes the dashboards to the folder that Grafana reads."""

from pathlib import Path

from grafana_foundation_sdk.cog.encoder import JSONEncoder

from ops.grafana.network import mobility, outages, overview, patterns_and_clusters
from ops.grafana.service import health

FOLDER = Path(__file__).parent / "dashboards"


def dashboards() -> dict[str, str]:
    """JSON by file name."""
    encoder = JSONEncoder(sort_keys=True, indent=1)
    built = [make().build() for make in (overview, outages, mobility, patterns_and_clusters, health)]
    return {f"{one.uid.removeprefix('ranwatch-')}.json": f"{encoder.encode(one)}\n" for one in built}


if __name__ == "__main__":
    for name, text in dashboards().items():
        (FOLDER / name).write_text(text)
