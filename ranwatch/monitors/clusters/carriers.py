"""Cells that overlap enough to work together: to cover for a sleeping carrier, or to serve one user.

`cells` has the inventory's columns with `cluster`, `site` and `sector`. `overlap` has a row for each own cell
and neighbour, by falling `share` of the cell's handovers in both directions.
"""

import polars as pl

_SAME_DIRECTION_DEG = 30
_LEAST_OVERLAP = 0.05
_COVERED_SHARE = 0.7
_MOST_PARTNERS = 4
# Downlink channel numbers below 1 GHz: EARFCNs of TS 36.101 table 5.7.3-1, then NR-ARFCNs.
_LOW_BANDS = (
    (2400, 2749),
    (3450, 3799),
    (5010, 6449),
    (8690, 9769),
    (9870, 9919),
    (68586, 68935),
    (120000, 199999),
)


def ranked(pairs: pl.DataFrame, most: int) -> pl.DataFrame:
    """The first rows of each cell, with their `rank`."""
    numbered = pairs.with_columns(rank=pl.col("cell_id").cum_count().over("cell_id"))
    return numbered.filter(pl.col("rank") <= most)


def coordination_sets(overlap: pl.DataFrame) -> pl.DataFrame:
    """For CoMP and distributed MIMO. An SFN merges cells for good, so it needs each in the other's set."""
    close = overlap.filter("same_frequency", "same_cluster", pl.col("share") >= _LEAST_OVERLAP)
    sets = ranked(close, _MOST_PARTNERS)
    mirrored = sets.select(cell_id="neighbour_id", neighbour_id="cell_id", sfn=True)
    marked = sets.join(mirrored, ["cell_id", "neighbour_id"], "left", maintain_order="left")
    return marked.select(
        "cell_id", "rank", "neighbour_id", "share", "same_site", pl.col("sfn").fill_null(False)
    )


def aggregation_sets(cells: pl.DataFrame, overlap: pl.DataFrame) -> pl.DataFrame:
    partners = _other_carriers(cells, overlap).filter(
        pl.col("same_sector") | (pl.col("same_cluster") & (pl.col("share") >= _LEAST_OVERLAP))
    )
    columns = "cell_id", "rank", "neighbour_id", "earfcn", "neighbour_earfcn", "share", "same_sector"
    return ranked(partners, _MOST_PARTNERS).select(columns)


def sleep_candidates(cells: pl.DataFrame, overlap: pl.DataFrame) -> pl.DataFrame:
    """Cells covered by a more basic layer. All can sleep together: none of them covers for another.

    Layers below 1 GHz are the most basic, then those with the most cells.
    """
    low = pl.any_horizontal(pl.col("earfcn").is_between(*band) for band in _LOW_BANDS)
    layers = (
        cells.drop_nulls("earfcn").group_by("earfcn").len().sort(~low, -pl.col("len").cast(int), "earfcn")
    )
    partners = _other_carriers(cells, overlap)
    sleeping = _covered(partners.clear())
    for place in range(1, layers.height):
        covering = partners.filter(
            pl.col("earfcn") == layers["earfcn"][place],
            pl.col("neighbour_earfcn").is_in(layers["earfcn"][:place].implode()),
            ~pl.col("neighbour_id").is_in(sleeping["cell_id"].implode()),
        )
        sleeping = pl.concat([sleeping, _covered(covering)])
    return sleeping.sort("cell_id")


def _covered(partners: pl.DataFrame) -> pl.DataFrame:
    cover = partners.group_by("cell_id", "earfcn", maintain_order=True).agg(
        covered_by=pl.col("neighbour_id").head(_MOST_PARTNERS).str.join(" "),
        covered_share=pl.col("share").sum(),
        same_sector=pl.col("same_sector").any(),
    )
    return cover.filter(pl.col("same_sector") | (pl.col("covered_share") >= _COVERED_SHARE))


def _other_carriers(cells: pl.DataFrame, overlap: pl.DataFrame) -> pl.DataFrame:
    """Each own cell's partners on other frequencies: those of its sector first, handovers or none."""
    tuned = cells.filter(pl.col("earfcn").is_not_null(), ~pl.col("retired"))
    own = tuned.filter(pl.col("cluster") >= 0)
    turn_deg = ((pl.col("azimuth") - pl.col("azimuth_right") + 180) % 360 - 180).abs()
    unsectored = pl.col("sector_id").is_null() | pl.col("sector_id_right").is_null()
    together = [
        own.join(tuned, "sector"),
        own.join(tuned, "site").filter(unsectored, turn_deg <= _SAME_DIRECTION_DEG),
    ]
    sector_mates = pl.concat(
        mates.select(
            "cell_id",
            "earfcn",
            neighbour_id="cell_id_right",
            neighbour_earfcn="earfcn_right",
            same_cluster=pl.col("cluster") == pl.col("cluster_right"),
            share=0.0,
            same_sector=True,
        )
        for mates in together
    )
    return (
        pl.concat([sector_mates, overlap.with_columns(same_sector=False).select(sector_mates.columns)])
        .filter(pl.col("earfcn") != pl.col("neighbour_earfcn"))
        .group_by("cell_id", "earfcn", "neighbour_id", "neighbour_earfcn")
        .max()
        .sort("cell_id", ~pl.col("same_sector"), -pl.col("share"), "neighbour_id")
    )
