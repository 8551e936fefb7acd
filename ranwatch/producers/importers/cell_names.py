"""Making a table's cell ids agree with those of earlier files, and naming the ids that look damaged."""

import polars as pl

from ranwatch.core.records import NEIGHBOURS
from ranwatch.formats.tables.table import PROBLEM, sound_rows
from ranwatch.formats.vendors.cell_ids import CellIds
from ranwatch.producers.importers.report import Report
from ranwatch.producers.importers.table_records import OTHER_ID

_REQUIRED_IDS = ("cell_id", "source_cell_id", "target_cell_id")
_ID_FIELDS = (*_REQUIRED_IDS, *(f"{n}_cell_id" for n in NEIGHBOURS))
_DAMAGE = {
    r"^[0-9]([.,][0-9]{1,8})?[Ee]\+[0-9]{2}$": "has been rounded",
    r"^[0-9]{4}-[0-9]{2}-[0-9]{2}[ T]00:00:00|^[0-9]{1,2}[/.][0-9]{1,2}[/.][0-9]{4}$": "has become a date",
    r"^[0-9]{4}-(0[1-9]|1[0-2])-01$": "has become a date",
}
_MONTH = "(Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_PERHAPS_A_DATE = rf"^({_MONTH}-[0-9]{{2,4}}|[0-9]{{1,2}}-{_MONTH})$"


def with_damaged_ids_marked(raw: pl.DataFrame, report: Report) -> pl.DataFrame:
    """Marks for rejection the rows whose id a spreadsheet has changed, as several may now be alike."""
    for name in (name for name in _REQUIRED_IDS if name in raw):
        ids = raw[name].unique()
        for example in ids.filter(ids.str.contains(_PERHAPS_A_DATE)).sort().head(1):
            report.warn(f"the {name} {example} looks like an id that a spreadsheet has made a date")
        for pattern, damage in _DAMAGE.items():
            if ids.str.contains(pattern).any():
                reason = f"{name} {{}} {damage} in a spreadsheet; export the column as text"
                found = pl.when(pl.col(name).str.contains(pattern)).then(pl.format(reason, name))
                raw = raw.with_columns(
                    pl.coalesce(raw.get_column(PROBLEM, default=None), found).alias(PROBLEM)
                )
    return raw


def with_agreed_ids(raw: pl.DataFrame, cell_ids: CellIds, declared: set[str]) -> pl.DataFrame:
    """The ids of the fields that the user has `declared` with --map stay as they are.

    Nothing is learnt from rows with a subscriber's id, since that may have slipped into any column.
    """
    learn = "ue_id" not in raw
    others = [name for name in raw.columns if name.startswith(OTHER_ID)]
    for name in (name for name in _ID_FIELDS if name in raw):
        ids = sound_rows(raw).select(name, *others if name == "cell_id" else ())
        distinct = ids.drop_nulls(name).unique(maintain_order=True)
        if declared.intersection(_ID_FIELDS):
            cell_ids.include(distinct[name] if learn else ())
            continue
        aliases = [other for other in distinct.columns[1:] if _names_one_cell(distinct, other)]
        distinct = distinct.select(name, *aliases).unique(name, keep="first", maintain_order=True)
        agreed = [
            cell_ids.agreed(own, list(filter(None, rest)), learn) for own, *rest in distinct.iter_rows()
        ]
        if agreed != distinct[name].to_list():
            raw = raw.with_columns(pl.col(name).replace(distinct[name], agreed))
    return raw.drop(others)


def _names_one_cell(ids: pl.DataFrame, other: str) -> bool:
    """Whether `other` and the cell ids match one to one. A column such as "Sector" does not."""
    pairs = ids.select("cell_id", other).drop_nulls().unique()
    return pairs.height == pairs["cell_id"].n_unique() == pairs[other].n_unique()
