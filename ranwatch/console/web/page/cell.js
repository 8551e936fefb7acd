// The page of one cell, and of one site.

const MOST_NEIGHBOURS = 8;
const MOST_CELLS_OF_SITE = 60;
const CHARTS_AT_FIRST = 12;
/** These come first, and the other KPIs by name. */
const LEADING_KPIS = ["users", "availability", "dl_volume"];

function kpiOrder(a, b) {
  const rank = (kpi) => (LEADING_KPIS.includes(kpi) ? LEADING_KPIS.indexOf(kpi) : LEADING_KPIS.length);
  return rank(a) - rank(b) || naturally(a, b);
}

/** `more` are further columns. */
function cellTable(name, cells, more = []) {
  const labelColumn = (by) => [
    capitalised(by),
    { show: (label, cell) => classLink(by, cell.region, label, label) },
    (cell) => labelOf(by, cell),
  ];
  const optional = [
    ["Site", SITE, (cell) => cell.site_id],
    ["Carrier", TEXT, (cell) => cell.earfcn],
    ...more,
    labelColumn("cluster"),
    labelColumn("pattern"),
    ["Why not judged", TEXT, (cell) => unjudgedCells().get(cell.cell_id)],
  ];
  const filled = optional.filter(([, , valueOf]) => cells.some((cell) => valueOf(cell) != null));
  return table(
    name,
    [["Cell", CELL, (cell) => cell.cell_id], ["State", STATE, (cell) => stateOf(cell.cell_id)], ...filled],
    cells,
  );
}

/** By their share of the handovers if those are counted, and otherwise the nearest. */
function neighbourBlock(own) {
  const ownIds = new Set(idsOf(own));
  const plane = projection(own.filter(isLocated).slice(0, 1));
  const distanceM = (cell) =>
    isLocated(cell) && own.some(isLocated) ? Math.hypot(...Object.values(plane.place(cell))) : null;
  const shares = new Map();
  for (const cell of own) {
    const lists = parts.views.get(`clusters/${cell.region}`)?.neighbours ?? {};
    for (const [id, share] of Object.hasOwn(lists, cell.cell_id) ? lists[cell.cell_id] : []) {
      if (!ownIds.has(id)) shares.set(id, (shares.get(id) ?? 0) + share / own.length);
    }
  }
  const others = () => [...allCells().values()].filter((cell) => !ownIds.has(cell.cell_id));
  const nearest = () =>
    others().map((cell) => [
      distanceM(cell) ?? (cell.site_id != null && cell.site_id === own[0].site_id ? 0 : null),
      cell,
    ]);
  const ranked = shares.size
    ? [...shares].map(([id, share]) => [-share, cellNamed(id)])
    : nearest().filter(([distance]) => distance !== null);
  const cells = ranked
    .sort((a, b) => a[0] - b[0])
    .slice(0, MOST_NEIGHBOURS)
    .map(([, cell]) => cell);
  return {
    cells,
    byHandovers: shares.size > 0,
    columns: [
      ["Share of handovers", SHARE, (cell) => shares.get(cell.cell_id)],
      ["Distance (m)", NUMBER, distanceM],
    ],
  };
}

const shownOwnCells = () => (chosen.cell ? [cellNamed(chosen.cell)] : (cellsBySite().get(chosen.site) ?? []));
const shownNeighbours = remembered(
  () => [allCells(), versions.views, chosen.cell, chosen.site],
  () => neighbourBlock(shownOwnCells()),
);

function neighbourTable() {
  const { cells, byHandovers, columns } = shownNeighbours();
  if (!cells.length)
    return [heading("Neighbours"), note("Not known: that takes handover counters, or coordinates in the inventory.")];
  return [heading(byHandovers ? "Neighbours, by handovers" : "Nearest cells"), cellTable("Neighbours", cells, columns)];
}

/** `labelOfSeries` names each chart. */
function chartGrid(key, series, past, labelOfSeries) {
  const chart = (one) => {
    const marks = past.filter((incident) => incident.state !== "dismissed" && incident.cells.includes(one.cell_id));
    return timeChart(labelOfSeries(one), one, { share: isShare(one.kpi), marks });
  };
  const grid = (some) => element("div", { class: "charts" }, some.map(chart));
  const [rest, periods] = [series.slice(CHARTS_AT_FIRST), largest(series.map((one) => one.periods))];
  const rows = () =>
    series.flatMap((one) => one.time_ms.map((_, i) => ({ one, i, id: `${one.cell_id}/${one.kpi}/${i}` })));
  const columns = [
    ["Time", TIME, ({ one, i }) => one.time_ms[i]],
    ["Cell", TEXT, ({ one }) => one.cell_id],
    ["KPI", TEXT, ({ one }) => one.kpi],
    ["Observed", NUMBER, ({ one, i }) => one.observed[i]],
    ["Expected", NUMBER, ({ one, i }) => one.expected[i]],
  ];
  return [
    chartKey(past.length > 0),
    periods > 1 &&
      note(`A point is the mean of up to ${counted(periods, "period")}.${saved ? "" : " A shorter span shows each."}`),
    grid(series.slice(0, CHARTS_AT_FIRST)),
    rest.length > 0 && folded(`${key}/charts`, counted(rest.length, "more chart"), () => grid(rest)),
    folded(`${key}/readings`, "These readings as a table", () => table("Readings", columns, rows())),
  ];
}

/** The readings, incidents and maintenance of some cells. */
function pastOf(cells) {
  const ids = idsOf(cells).slice(0, MOST_CELLS_OF_SITE);
  const readings = answered("readings", [ids, spanIdentity()], () => ask("readings", { cell: ids, ...chosenSpan() }));
  const past = pastIncidents("past", [ids], { cell: ids, ...ALL_TIME });
  const maintenance = (fact("maintenance") ?? []).filter((entry) => cells.some((cell) => isCoveredBy(entry, cell)));
  const sources = answered("own sources", [ids], () => ask("sources", { cell: ids })).value ?? [];
  const ends = [
    ...(readings.value?.extents ?? []).map((one) => [one.cell_id, one.last_ms]),
    ...sources.map((one) => [one.cell_id, one.heard_until_ms]),
  ];
  return {
    readings,
    past: past.value ?? [],
    lastMs: new Map(ends.sort((a, b) => a[1] - b[1])),
    tables: [
      heading("Incidents"),
      past.value ? incidentTable(past.value, "own incidents", "None.") : historyNotes(past),
      maintenance.length > 0 && [heading("Maintenance"), maintenanceTable(maintenance), outcomeOf("maintenance")],
      sources.length > 0 && [heading("Feeds"), table("Sources", SOURCE_COLUMNS, sources)],
    ],
  };
}

function pageTitle(scope, name) {
  return element(
    "div",
    { class: "page-title" },
    title(`${capitalised(scope)} ${name}`),
    writeRefusal() === "" && link({ tab: "maintenance", target: `${scope}:${name}` }, "Plan maintenance"),
    link({ cell: "" }, "Back"),
  );
}

const noReadings = ({ value }) =>
  value && note(value.extents.length ? "No readings in this span." : "No monitor has given readings yet.");

function cellPage() {
  const [cell] = shownOwnCells();
  const { readings, past, lastMs, tables } = pastOf([cell]);
  const id = cell.cell_id;
  if (!allCells().has(id) && !lastMs.size) {
    return [
      pageTitle("cell", id),
      readings.value
        ? paragraph("Neither the inventory nor the data has a cell of this name.")
        : historyNotes(readings),
    ];
  }
  const [pattern, cluster] = [labelOf("pattern", cell), labelOf("cluster", cell)];
  const description = parts.views
    .get(`patterns/${cell.region}`)
    ?.patterns?.find((one) => String(one.id) === pattern)?.description;
  const open = [...incidents().values()].filter((one) => isOpen(one) && one.cells.includes(id));
  const antenna = ["azimuth", "tilt"]
    .filter((name) => cell[name] != null)
    .map((name) => `${name} ${number(cell[name])}°`);
  const series = readings.value?.series.toSorted((a, b) => kpiOrder(a.kpi, b.kpi)) ?? [];
  return [
    pageTitle("cell", id),
    facts([
      [
        "State",
        allCells().has(id)
          ? [STATE.show(stateOf(id)), open.map((one) => [" · ", incidentLink(one, headline(one))])]
          : "No longer in service",
      ],
      ["Why not judged", unjudgedCells().get(id)],
      ["Last data", lastMs.has(id) && zonedTime(lastMs.get(id))],
      ["Site", cell.site_id != null && siteLink(cell.site_id)],
      ["Region", cell.region],
      ["Antenna", capitalised([...antenna, ...(cell.earfcn == null ? [] : [`carrier ${cell.earfcn}`])].join(", "))],
      ["Place", isLocated(cell) && `${cell.latitude}°, ${cell.longitude}°`],
      [
        "Pattern",
        pattern && classLink("pattern", cell.region, pattern, description ? `${pattern}: ${description}` : pattern),
      ],
      ["Cluster", cluster && classLink("cluster", cell.region, cluster, `Cluster ${cluster}`)],
    ]),
    heading("Observed against expected"),
    controls(spanPicker()),
    historyNotes(readings),
    series.length ? chartGrid("cell", series, past, (one) => spoken(one.kpi)) : noReadings(readings),
    tables,
    neighbourTable(),
  ];
}

function sitePage() {
  const cells = shownOwnCells();
  if (!cells.length) return [pageTitle("site", chosen.site), paragraph("The inventory has no site of this name.")];
  const { readings, past, lastMs, tables } = pastOf(cells);
  const kpis = distinct(readings.value?.series.map((one) => one.kpi) ?? []).sort(kpiOrder);
  const kpi = kpis.includes(chosen.kpi) ? chosen.kpi : kpis[0];
  const series =
    readings.value?.series.filter((one) => one.kpi === kpi).sort((a, b) => naturally(a.cell_id, b.cell_id)) ?? [];
  return [
    pageTitle("site", chosen.site),
    cellTable("Cells of the site", cells, [
      ["Azimuth (°)", NUMBER, (cell) => cell.azimuth],
      ["Last data", TIME, (cell) => lastMs.get(cell.cell_id)],
    ]),
    heading("Observed against expected"),
    controls(spanPicker(), kpi && kpiPicker(kpis, kpi)),
    historyNotes(readings),
    cells.length > MOST_CELLS_OF_SITE &&
      note(`Charts and incidents are those of the first ${MOST_CELLS_OF_SITE} cells.`),
    series.length ? chartGrid("site", series, past, (one) => `${spoken(kpi)} of ${one.cell_id}`) : noReadings(readings),
    tables,
    neighbourTable(),
  ];
}

function kpiPicker(kpis, current) {
  const options = kpis.map((kpi) => [kpi, spoken(kpi)]);
  return choiceField("KPI", "kpi", options, current);
}
