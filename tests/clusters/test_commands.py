from io import StringIO

import numpy as np
import polars as pl
import pytest

from benchmarks.programs import ranwatch
from ranwatch.core.records import canonical
from ranwatch.monitors.clusters.lists import LISTS
from ranwatch.monitors.clusters.regions import propose
from ranwatch.producers.simulator.scenarios.clusters import town
from ranwatch.producers.trace.writer import TraceWriter


@pytest.fixture(scope="module")
def network():
    simulation = town(1, cells=1200, days=1 / 24)
    return simulation.cells, next(simulation.batches)["handovers"]


def write(path, **streams):
    with TraceWriter(path) as writer:
        for stream, records in streams.items():
            writer.append(stream, records)
    return path


def test_lists_prints_one_list_and_writes_them_all(tmp_path):
    rows = [
        "time,source_cell_id,target_cell_id,attempts",
        "0,007,=cmd(),30",
        "0,007,8,10",
        "0,8,9,-1",
        "0,9,8,5",
    ]
    (tmp_path / "handovers.csv").write_text("\n".join(rows))
    done = ranwatch("lists", tmp_path, "offload-neighbours", "--cell", "007", "--out", tmp_path / "out")
    printed = pl.read_csv(StringIO(done.stdout), infer_schema=False)
    assert printed.select("cell_id", "neighbour_id", "share").rows() == [
        ("007", "'=cmd()", "0.75"),
        ("007", "8", "0.25"),
    ]
    assert "handovers.csv, line 4" in done.stderr
    assert {path.stem for path in (tmp_path / "out").iterdir()} == set(LISTS)


def test_lists_refuses_what_it_cannot_use(tmp_path):
    assert "choose from" in ranwatch("lists", tmp_path, "everything", status=2).stderr
    assert "no handovers" in ranwatch("lists", tmp_path, status=2).stderr


@pytest.mark.parametrize("given", ["coordinates", "handovers", "both", "no site ids"])
def test_regions_are_even_compact_and_keep_sites_whole(network, given):
    cells, records = network
    hidden = {"handovers": ["latitude", "longitude"], "no site ids": ["site_id"]}.get(given, [])
    relations = records.clear() if given == "coordinates" else records
    regions, _ = propose(canonical("cells", cells.drop(hidden)), relations, 300)
    sizes = regions["region"].unique_counts()
    assert len(sizes) == 4 and sizes.min() > 250 and sizes.max() < 330
    assert cells.join(regions, "cell_id").n_unique(["site_id", "region_right"]) == 400
    region_of = dict(regions.iter_rows())
    start, end = (records[name].replace_strict(region_of) for name in ("source_cell_id", "target_cell_id"))
    assert np.average(start != end, weights=records["attempts"]) < 0.08


def test_regions_writes_an_inventory_and_overwrites_nothing(network, tmp_path):
    cells, records = network
    trace, out = write(tmp_path / "trace", cells=cells, handovers=records), tmp_path / "cells.csv"
    assert "Regions: 3" in ranwatch("regions", trace, "--size", 400, "--out", out).stderr
    written = pl.read_csv(out)
    assert written["region"].unique().sort().to_list() == ["region-1", "region-2", "region-3"]
    assert written.drop("region").rows() == pl.read_csv(trace / "cells.csv").rows()
    assert "exists" in ranwatch("regions", trace, "--out", trace / "cells.csv", status=2).stderr


@pytest.mark.parametrize(
    ("text", "cause"),
    [("cell_id,site_id\na,1\nb,2\nc,3\n", "neither latitude"), ("cell_id,site_id\na,1\n,2\n", "line 3")],
)
def test_regions_refuses_an_inventory_that_it_cannot_divide_or_would_shorten(tmp_path, text, cause):
    (tmp_path / "cells.csv").write_text(text)
    assert cause in ranwatch("regions", tmp_path, "--size", 2, status=2).stderr
