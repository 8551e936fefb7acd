"""What the clusters monitor saves."""

import msgspec

from ranwatch.monitors.clusters.network import HandoverNetwork


class Baseline(msgspec.Struct, frozen=True):
    """The settings, the size of the region and the traffic when the clusters were last made anew."""

    recipe: str = ""
    """The settings that shape clusters, as JSON."""
    cells: int = 0
    count: int = 0
    spread: float = 0.0
    attempts: float = 0.0
    searched: bool = False
    """The full search has been made."""
    provisional: bool = True
    mapped: bool = False


class ClusterState(msgspec.Struct):
    """The graph, the clusters, and the times and counts that decide when to revise them."""

    network: HandoverNetwork = msgspec.field(default_factory=HandoverNetwork)
    made: Baseline = msgspec.field(default_factory=Baseline)
    first_ms: int | None = None
    first_length_ms: int = 0
    observed_ms: int = 0
    decayed_ms: int = 0
    scheduled_ms: int = 0
    """When the period of reclustering began."""
    checked_ms: int = 0
    attempts: float = 0.0
    crossed: float = 0.0
    """The attempts since `checked_ms`, and those of them that crossed clusters."""
    errors: list[float] = []
    """For the drift test: the logarithm of the share that crossed clusters, at each check."""
    changes: int = 0
    moved_cells: int = 0
    history_waiting: bool = False
    """Old rows have gone into the graph since the clusters were last looked at."""
