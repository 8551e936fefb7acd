import os
import sys
from itertools import count

import polars as pl
import pytest

from ranwatch.core.errors import InputError
from ranwatch.core.records import canonical
from ranwatch.core.settings import Settings
from ranwatch.producers import arrivals, watch
from ranwatch.producers.importers.options import ImportOptions
from ranwatch.producers.trace import spool
from ranwatch.producers.watch import Watcher
from tests.importing.files import group, performance_file, written


class Feed:
    """A watcher on a clock of its own, and a broker that has only what was flushed."""

    def __init__(self, folder):
        self.folder, self.clock_s = folder, count(step=6)
        self.delivered, self.rejected, self.is_down = [], [], False
        self.watcher = self.cells = None
        self.told = []
        self.restart()

    def restart(self):
        if self.watcher:
            self.watcher.close()
        self.unflushed = []
        self.watcher = Watcher(self.folder, None, ImportOptions(), Settings(), self.told.append)

    def poll(self, times=2):
        for _ in range(times):
            self.watcher.poll(self, lambda: canonical("cells", self.cells), next(self.clock_s))

    def send(self, stream, records):
        self.unflushed += records["a" if stream == "kpis" else "site_id"].to_list()

    def send_rejected(self, rows):
        self.rejected += rows["line"].to_list()

    def flush(self):
        if self.is_down:
            raise InputError("no broker")
        self.delivered += self.unflushed
        self.unflushed = []


@pytest.fixture
def feed(tmp_path):
    feed = Feed(tmp_path)
    yield feed
    feed.watcher.close()


def table(*values):
    return "time,cell_id,a\n" + "".join(f"{value},A,{value}\n" for value in values)


@pytest.mark.parametrize("in_memory_bytes", [0, 10**6])
def test_a_backlog_goes_once_and_in_time_order(feed, monkeypatch, in_memory_bytes):
    monkeypatch.setattr(spool, "_IN_MEMORY_BYTES", in_memory_bytes)
    (feed.folder / "node2").mkdir()
    written(feed.folder / "a.csv", table(1, 3, "x"))
    written(feed.folder / "node2" / "a.csv", table(2, 4))
    feed.poll(4)
    assert (feed.delivered, feed.rejected) == ([1, 2, 3, 4], [4])


def test_a_file_is_not_read_while_it_grows_or_ends_inside_a_line(feed):
    written(feed.folder / "b.csv.part", table(7))
    for text in (table(1), table(1, 2), table(1, 2) + "3,A,96"):
        written(feed.folder / "a.csv", text)
        feed.poll(1)
    feed.poll(5)
    assert feed.delivered == []
    written(feed.folder / "a.csv", table(1, 2) + "3,A,9615")
    feed.poll(12)
    assert feed.delivered == [1, 2, 9615]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open for writing")
def test_a_stalled_writer_is_waited_for(feed):
    with (feed.folder / "a.csv").open("w") as file:
        print(table(1), file=file, flush=True)
        feed.poll(30)
        assert feed.delivered == []
    feed.poll(1)
    assert feed.delivered == [1]


def test_a_restart_neither_skips_nor_repeats(feed):
    written(feed.folder / "a.csv", table(1))
    feed.poll()
    written(feed.folder / "b.csv", table(2))
    feed.is_down = True
    with pytest.raises(InputError, match="no broker"):
        feed.poll()
    feed.is_down = False
    written(feed.folder / "0.csv", table(3))
    feed.restart()
    feed.poll(4)
    assert feed.delivered == [1, 2, 3]


def test_a_bad_file_is_set_aside_until_it_is_mended(feed):
    whole = performance_file({"n": [group(["a"], {"A": [5]})]})
    written(feed.folder / "pm.xml", whole[:-10])
    written(feed.folder / "z.csv", table(1))
    feed.poll(4)
    aside = feed.folder / "ranwatch" / "rejected"
    assert feed.delivered == [1]
    assert (aside / "pm.xml").read_text() == whole[:-10]
    assert "not valid XML" in (aside / "pm.xml.reason.txt").read_text()
    written(feed.folder / "pm.xml", whole)
    feed.poll()
    assert feed.delivered == [1, 5] and not list(aside.iterdir())


def test_bad_counter_files_cost_only_themselves_among_many(feed):
    for n in range(7):
        text = performance_file({f"n{n}": [group(["a"], {"Cell=1": [n]})]})
        written(feed.folder / f"{n}.xml", {2: text[:-9], 5: text.replace('r p="1"', 'r p="2"')}.get(n, text))
    feed.poll(4)
    assert feed.delivered == [0, 1, 3, 4, 6]
    assert {path.name for path in (feed.folder / "ranwatch" / "rejected").glob("*.xml")} == {"2.xml", "5.xml"}


def test_cells_keep_their_ids_and_sites_across_a_restart(feed):
    sent = []
    feed.send = lambda stream, records: sent.append((stream, records["cell_id"].item()))
    for node in "xy":
        written(feed.folder / node, performance_file({node: [group(["a"], {"EUtranCellFDD=north": [1]})]}))
        feed.poll()
        feed.restart()
    assert sent == [("cells", "north"), ("kpis", "north"), ("cells", "y-north"), ("kpis", "y-north")]


def test_a_cell_that_was_taken_out_of_the_inventory_stays_out(feed):
    feed.cells = pl.DataFrame({"cell_id": ["A"], "site_id": ["S"]})
    for value in (1, 2):
        written(feed.folder / f"{value}.csv", f"time,Site,cell_id,a\n{value},S,A,{value}\n")
        feed.poll()
        feed.cells = None
    assert feed.delivered == [1, 2]


def test_a_new_warning_is_told_and_a_new_count_is_not(feed):
    for n in (1, 2):
        groups = [group(["a"], {f"c{cell}": [value] for cell in range(n)}) for value in (1, 2)]
        written(feed.folder / f"{n}.xml", performance_file({"n": groups}))
        feed.poll()
    assert sum("values differ" in line for line in feed.told) == 1
    for name, text in {"sound.csv": table(1), "doubtful.csv": table(2) + "2,A,3\n"}.items():
        written(feed.folder / name, text)
        feed.poll()
    assert sum(line.startswith("Check: some rows have the same") for line in feed.told) == 1


def test_a_name_that_cannot_be_set_aside_does_not_stop_the_feed(feed):
    written(feed.folder / "node", "<x")
    feed.poll()
    (feed.folder / "node").unlink()
    (feed.folder / "node").mkdir()
    written(feed.folder / "node" / "bad.xml", "<x")
    written(feed.folder / ("n" * 250), table(1))
    feed.poll(4)
    assert feed.delivered == [1] and any("bad.xml, line 1" in line for line in feed.told)


def test_a_second_watcher_is_refused(feed):
    with pytest.raises(InputError, match="another watcher"):
        Feed(feed.folder)


def test_a_new_file_is_found_without_a_look_at_each_old_one(feed, monkeypatch):
    (feed.folder / "node").mkdir()
    for n in range(40):
        written(feed.folder / "node" / f"{n}.xml", performance_file({f"n{n}": [group(["a"], {"A": [0]})]}))
    monkeypatch.setattr(arrivals, "_FILES_SWEPT_PER_S", 0.5)
    feed.poll(4)
    looked_at, version_of = set(), arrivals.version_of
    monkeypatch.setattr(arrivals, "version_of", lambda path: looked_at.add(path) or version_of(path))
    feed.delivered.clear()
    written(feed.folder / "node" / "new.csv", table(1))
    written(feed.folder / "node" / "0.xml", table(2))
    feed.poll()
    assert feed.delivered == [1] and len(looked_at) == 3
    # The next sweep finds the file that was rewritten.
    feed.poll(12)
    assert feed.delivered == [1, 2]


def test_a_long_backlog_goes_in_lots_with_the_oldest_files_first(feed, monkeypatch):
    monkeypatch.setattr(watch, "_FILES_SENT_TOGETHER", 2)
    for name, age in zip("abc", (3, 1, 2), strict=True):
        written(feed.folder / f"{name}.csv", table(age))
        os.utime(feed.folder / f"{name}.csv", (age, age))
    feed.poll()
    assert feed.delivered == [1, 2]
    feed.poll(1)
    assert feed.delivered == [1, 2, 3]


def test_a_file_that_was_removed_leaves_the_ledger(feed):
    path = feed.folder / "a.csv"
    written(path, table(1))
    feed.poll()
    path.rename(feed.folder / ".hidden")
    feed.poll()
    feed.restart()
    (feed.folder / ".hidden").rename(path)
    feed.poll()
    assert feed.delivered == [1, 1]


def test_the_date_order_that_a_file_settles_holds_for_those_before_and_after(feed):
    def arrives(number, date):
        written(feed.folder / f"{number}.csv", f"time,cell_id,a\n{date} 08:00,A,{number}\n")
        feed.poll()

    arrives(2, "12.11.2026")
    arrives(1, "05.12.2026")
    assert feed.delivered == [] and "add --date-order" in feed.told[-1]
    arrives(3, "22.12.2026")
    assert feed.delivered == [2, 1, 3] and not list((feed.folder / "ranwatch" / "rejected").iterdir())
    feed.restart()
    arrives(4, "04.01.2027")
    assert feed.delivered == [2, 1, 3, 4]
