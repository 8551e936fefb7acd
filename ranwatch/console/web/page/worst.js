// The worst cells and sites over a span, and their availability.

/** The time that at least one of the spans covers. Each span is a pair of a start and an end. */
function unionMs(spans) {
  let [total, reached] = [0, -Infinity];
  for (const [start, end] of spans.toSorted((a, b) => a[0] - b[0])) {
    total += Math.max(0, end - Math.max(start, reached));
    reached = Math.max(reached, end);
  }
  return total;
}

/** By cell, its incidents and its spans of outage. Dismissed incidents and trouble with a feed do not count. */
function faultsByCell(past, { from, until }) {
  const faults = new Map();
  const of = (id) => faults.get(id) ?? faults.set(id, { incidents: [], outages: [] }).get(id);
  for (const incident of past.filter(isCellFault)) {
    incident.cells.forEach((id) => of(id).incidents.push(incident.id));
    for (const [cells, start, end] of incident.outages) {
      const span = [Math.max(start, from), Math.min(end ?? endOf(incident), until)];
      if (span[1] > span[0]) cells.forEach((id) => of(id).outages.push(span));
    }
  }
  return faults;
}

/** A row for each cell. A cell is watched from its first reading until its last, or until its outage ends. */
function cellRows({ span, past, means, reported }) {
  const faults = faultsByCell(past, span);
  const watchedForOutages = new Set([...parts.coverage.values()].filter(findsOutages).flatMap(({ judged }) => judged));
  const [meanOf, reportedOf] = [means, reported].map((rows) => new Map(rows.map((row) => [row.cell_id, row])));
  return shownCells().map((cell) => {
    const { incidents: ids = [], outages = [] } = faults.get(cell.cell_id) ?? {};
    const [mean, own] = [meanOf.get(cell.cell_id), reportedOf.get(cell.cell_id)];
    const [outageMs, data] = [unionMs(outages), mean ?? own];
    const watchedMs = data
      ? unionMs([[Math.max(span.from, data.first_ms), Math.min(span.until, data.last_ms)], ...outages])
      : 0;
    // Without a fault, a cell whose outages would go unseen must not come out as fully available.
    const known =
      watchedMs > 0 && (outageMs > 0 || (watchedForOutages.has(cell.cell_id) && !unjudgedCells().has(cell.cell_id)));
    return {
      id: cell.cell_id,
      site: cell.site_id,
      ids,
      outageMs,
      watchedMs,
      availability: known ? 1 - outageMs / watchedMs : null,
      reported: own?.observed,
      observed: mean?.observed,
      expected: mean?.expected,
      difference: mean?.difference,
      data: watchedMs ? Math.min(1, (data.covered_ms ?? 0) / watchedMs) : null,
    };
  });
}

/** Cells weigh by the time for which they were watched. */
function combinedRow(id, rows) {
  const column = (name) => rows.map((row) => row[name]);
  const mean = (name) => weightedMean(column(name), column("watchedMs"));
  const means = byName(["availability", "reported", "observed", "expected", "difference", "data"], mean);
  return { id, cells: rows.length, ids: distinct(column("ids").flat()), outageMs: sum(column("outageMs")), ...means };
}

const differenceOf = ({ difference, expected }) =>
  difference != null && expected ? difference / Math.abs(expected) : null;

const ranking = remembered(
  () => [answers.get("worst").value, shownCells(), chosen.by],
  () => {
    const cells = cellRows(answers.get("worst").value);
    const bySite = () => [...Map.groupBy(cells, (row) => row.site)].filter(([site]) => site != null);
    const sites = () => bySite().map(([id, rows]) => combinedRow(id, rows));
    const lost = (row) => 1 - Math.min(row.availability ?? 1, row.reported ?? 1);
    const order = (a, b) =>
      lost(b) - lost(a) ||
      b.outageMs - a.outageMs ||
      b.ids.length - a.ids.length ||
      Math.abs(differenceOf(b) ?? 0) - Math.abs(differenceOf(a) ?? 0);
    return { rows: (chosen.by === "site" ? sites() : cells).sort(order), whole: combinedRow("", cells) };
  },
);

function worstColumns(kpi, withReported) {
  const [bySite, kind] = [chosen.by === "site", kpi && isShare(kpi) ? SHARE : NUMBER];
  return [
    bySite ? ["Site", SITE, (row) => row.id] : ["Cell", CELL, (row) => row.id],
    bySite ? ["Cells", NUMBER, (row) => row.cells] : cellsBySite().size > 0 && ["Site", SITE, (row) => row.site],
    ["Incidents", NUMBER, (row) => row.ids.length],
    [
      bySite ? "Cell time in outage" : "Time in outage",
      DURATION,
      (row) => (row.outageMs || row.availability != null ? row.outageMs : null),
    ],
    ["Availability", SHARE, (row) => row.availability],
    withReported && ["Reported availability", SHARE, (row) => row.reported],
    ...(kpi && kpi !== "availability"
      ? [
          [`Mean: ${spoken(kpi)}`, kind, (row) => row.observed],
          ["Expected", kind, (row) => row.expected],
          ["Difference", SHARE, differenceOf],
        ]
      : []),
    ["Periods with data", SHARE, (row) => row.data],
  ].filter(Boolean);
}

/** A cell that has always been bad never differs from its past, so it raises no incident. */
function chronicBlock() {
  const views = viewsOf("degradations");
  const rows = views.flatMap((view) => view.chronic ?? []);
  const kind = { show: (value, { kpi }) => valueText(kpi, value), numeric: true };
  return (
    rows.length > 0 && [
      subtitle("Always poor"),
      note(
        `${counted(sum(views.map((view) => view.chronic_cells ?? 0)), "cell")} with a usual value beyond a limit. That is no change, so it raises no incident. The worst come first.`,
      ),
      table(
        "Always poor",
        [
          ["Cell", CELL, (row) => row.cell_id],
          ["KPI", TEXT, (row) => spoken(row.kpi)],
          ["Symptom", TEXT, (row) => row.symptom],
          ["Usual", kind, (row) => row.usual],
          ["Limit", kind, (row) => row.limit],
        ],
        rows,
      ),
    ]
  );
}

function worstPage() {
  const kpis = (fact("history")?.kpis ?? []).toSorted(kpiOrder);
  const kpi = kpis.includes(chosen.kpi) ? chosen.kpi : kpis[0];
  const load = async () => {
    const span = chosenSpan();
    const meansOf = (name) => (kpis.includes(name) ? ask("means", { kpi: name, ...span }) : []);
    const [past, means, reported] = await Promise.all([ask("incidents", span), meansOf(kpi), meansOf("availability")]);
    return { span, past, means, reported };
  };
  const answer = answered("worst", [kpi, spanIdentity()], load, networkRefreshMs());
  const { rows, whole } = answer.value ? ranking() : {};
  return [
    title(chosen.by === "site" ? "Worst sites" : "Worst cells"),
    controls(choiceField("By", "by", SCOPES.slice(0, 2), chosen.by), spanPicker(), kpi && kpiPicker(kpis, kpi)),
    historyNotes(answer),
    forgottenNote(),
    rows && [
      whole.availability != null &&
        paragraph(
          `All cells together: ${percent(whole.availability)} available, with ${counted(whole.ids.length, "incident")}.`,
        ),
      rows.length
        ? table(chosen.by === "site" ? "Worst sites" : "Worst cells", worstColumns(kpi, whole.reported != null), rows)
        : note(`No ${chosen.by === "site" ? "sites" : "cells"} are known.`),
      note(
        "Availability is the share of the time without an outage that ranwatch found. Reported availability is the cell's own counter, which a sleeping cell keeps at 100%. A dash means that it is not known.",
      ),
    ],
    chronicBlock(),
  ];
}
