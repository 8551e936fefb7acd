// What is known of each cell: where it is, whether it is being judged, and what is wrong with it.

const STATES = {
  outage: "Outage",
  fault: "Other fault",
  tilt: "Tilt advised",
  maintenance: "Maintenance",
  past: "Had an incident",
  unjudged: "Not judged",
  well: "No fault found",
};
/** A feed that loses more of its records than this cannot vouch for a cell. */
const MOST_DROPPED_SHARE = 0.5;

const isOpen = (incident) => incident.end_ms == null && incident.state !== "dismissed";
const viewsOf = (monitor) =>
  shownParts("views")
    .filter((view) => view.monitor === monitor)
    .sort((a, b) => naturally(a.region, b.region));
const feedsOf = ({ stream, region }) =>
  [...parts.feeds.values()].filter((feed) => feed.stream === stream && [region, null].includes(feed.region));
const hasEnded = ({ stream, region }) => parts.feeds.get(`${stream}/${region}`)?.ended ?? false;
const findsOutages = (coverage) => Boolean(coverage?.judged) && coverage.monitor !== "degradations";
const isAboutFeed = (one) => one.kind.startsWith("feed_");
/** Whether an incident counts against its cells. */
const isCellFault = (one) => one.severity !== "info" && one.state !== "dismissed" && !isAboutFeed(one);
const cellNamed = (id) => allCells().get(id) ?? { cell_id: id };
const trouble = () => (disconnected ? "No connection to ranwatch" : fact("trouble"));

/** An alert that belongs to no incident, in the form of one. It cannot be acknowledged or dismissed. */
function loneAlert(alert) {
  const over = alert.state === "resolved";
  const end_ms = over ? Date.parse(alert.closing?.until ?? alert.time) : null;
  const { id, kind, severity, summary, region, cells } = alert;
  const times = { start_ms: Date.parse(alert.since), end_ms, state: over ? "over" : "open" };
  const lists = { regions: [region], cells, sites: [], sources: [alert.source], alert_ids: [id] };
  return { id, kind, severity, summary, ...times, ...lists, lone: true };
}

/** The recent incidents of all regions, by id. */
const incidents = remembered(
  () => [versions.incidents, versions.alerts],
  () => {
    const lone = [...parts.alerts.values()].filter((alert) => !alert.in_incident).map(loneAlert);
    return new Map([...parts.incidents, ...lone.map((one) => [one.id, one])]);
  },
);

const inventory = remembered(
  () => [versions.cells],
  () => {
    const columns = Object.entries(parts.cells.get("") ?? { cell_id: [] });
    return columns[0][1].map((_, i) => Object.fromEntries(columns.map(([name, values]) => [name, values[i]])));
  },
);

/** The cells that only the data names, as JSON, so that the map is laid out again only if they change. */
const learntCells = remembered(
  () => [versions.cells, versions.coverage, versions.heard, versions.views, versions.alerts],
  () => {
    const listedRegions = new Map(inventory().map((cell) => [cell.cell_id, cell.region]));
    const learnt = new Map();
    const learn = (ids, region) =>
      ids.forEach((id) => listedRegions.get(id) == null && !learnt.has(id) && learnt.set(id, region));
    for (const { judged, unjudged, region } of parts.coverage.values())
      learn([judged ?? [], Object.values(unjudged)].flat(2), region);
    for (const { cells, region } of parts.heard.values()) learn(cells, region);
    for (const view of parts.views.values()) learn(Object.keys(view.cells ?? {}), view.region);
    for (const alert of parts.alerts.values()) learn(alert.cells, alert.region);
    return JSON.stringify([...learnt].sort());
  },
);

/** The cells of all regions, by id. */
const allCells = remembered(
  () => [inventory(), learntCells()],
  () => {
    const cells = new Map(inventory().map((cell) => [cell.cell_id, cell]));
    for (const [id, region] of JSON.parse(learntCells())) cells.set(id, { cell_id: id, ...cells.get(id), region });
    return cells;
  },
);

const shownCells = remembered(
  () => [allCells(), chosen.region],
  () => [...allCells().values()].filter(inRegion),
);
const cellsBySite = remembered(
  () => [allCells()],
  () =>
    Map.groupBy(
      [...allCells().values()].filter((cell) => cell.site_id != null),
      (cell) => cell.site_id,
    ),
);
const regionNames = remembered(
  () => [allCells(), versions.monitors, versions.alerts],
  () => {
    const items = [...allCells().values(), ...parts.monitors.values(), ...parts.alerts.values()];
    return distinct(items.map((item) => item.region))
      .filter(Boolean)
      .sort(naturally);
  },
);

/** Why a monitor's latest verdict on its cells cannot be relied on, or nothing. */
function doubtAbout(monitor) {
  const source = sourceName(monitor.stream);
  if (feedsOf(monitor).some((feed) => feed.dropped_share > MOST_DROPPED_SHARE))
    return `Too many ${source} are being dropped.`;
  if (hasEnded(monitor)) return "";
  return monitor.silent ? `The feed of ${source} is silent.` : trouble() ? sentence(trouble()) : "";
}

/** Why a monitor does not judge a cell that its stream has. */
function excuseOf(monitor) {
  if (monitor.note) return sentence(monitor.note);
  if (monitor.learnt >= 1) return `Too few ${sourceName(monitor.stream)} name the cell.`;
  return `Its usual ${sourceName(monitor.stream)} are still being learnt. That takes more data.`;
}

const monitorVerdicts = remembered(
  () => [versions.monitors, versions.feeds, trouble()],
  () => JSON.stringify([...parts.monitors].map(([key, monitor]) => [key, [doubtAbout(monitor), excuseOf(monitor)]])),
);

/** For each cell that no monitor judges, the reason. */
const unjudgedCells = remembered(
  () => [allCells(), versions.coverage, versions.heard, monitorVerdicts()],
  () => {
    const verdicts = new Map(JSON.parse(monitorVerdicts()));
    const [judged, reasons, excuses] = [new Set(), new Map(), new Map()];
    for (const { stream, cells } of parts.heard.values()) {
      cells.forEach((id) => excuses.set(id, `No monitor has looked for faults in its ${sourceName(stream)}.`));
    }
    const blame = (id, reason) =>
      reasons.get(id)?.includes(reason) || reasons.set(id, `${reason} ${reasons.get(id) ?? ""}`.trim());
    for (const [key, coverage] of [...parts.coverage].sort(([a], [b]) => naturally(a, b))) {
      const [doubt, excuse] = verdicts.get(key) ?? [];
      const heard = parts.heard.get(`${coverage.stream}/${coverage.region}`);
      const overdue = new Set(heard?.overdue);
      const doubtOf = (id) => doubt || (overdue.has(id) && `Its ${sourceName(coverage.stream)} are overdue.`);
      // Only the monitors that look for faults say which cells they judge. The others cannot vouch for one.
      if (!coverage.judged) continue;
      heard?.cells.forEach((id) => excuses.set(id, doubtOf(id) || excuse));
      coverage.judged.forEach((id) => (doubtOf(id) ? blame(id, doubtOf(id)) : judged.add(id)));
      for (const [reason, ids] of Object.entries(coverage.unjudged))
        ids.forEach((id) => blame(id, doubt || sentence(reason)));
    }
    const unheard =
      "No usable record has come. Check that the feed has the cell, under the id that the inventory gives it.";
    const rest = [...allCells().keys()].filter((id) => !judged.has(id));
    return new Map(rest.map((id) => [id, reasons.get(id) ?? excuses.get(id) ?? unheard]));
  },
);

const isCoveredBy = ({ scope, name }, cell) =>
  name === { cell: cell.cell_id, site: cell.site_id, region: cell.region ?? "default" }[scope];

const isUnderWay = (entry) => entry.start_ms <= presentMs() && presentMs() < entry.end_ms;

function cellsUnder(entry) {
  if (entry.scope === "cell") return allCells().has(entry.name) ? [allCells().get(entry.name)] : [];
  return entry.scope === "site"
    ? (cellsBySite().get(entry.name) ?? [])
    : [...allCells().values()].filter((cell) => isCoveredBy(entry, cell));
}

/** The maintenance that is under way. As JSON, to be compared. */
function presentMaintenance() {
  return JSON.stringify((fact("maintenance") ?? []).filter(isUnderWay));
}

/** For each cell that is not simply well, its key in STATES. Later lines overrule earlier ones. */
const cellStates = remembered(
  () => [unjudgedCells(), incidents(), presentMaintenance()],
  () => {
    const all = [...incidents().values()];
    const open = all.filter((one) => isOpen(one) && one.severity !== "info");
    // An alert names only the cells that are still in trouble, and its incident all that ever were.
    const alerts = open.flatMap(alertsOf).filter((alert) => alert.state !== "resolved");
    const cellsIn = (items) => items.flatMap((one) => one.cells);
    const byState = {
      unjudged: [...unjudgedCells().keys()],
      // The live map is about the present, and a report about the whole run.
      past: saved ? cellsIn(all.filter(isCellFault)) : [],
      maintenance: idsOf(JSON.parse(presentMaintenance()).flatMap(cellsUnder)),
      tilt: idsOf(open.flatMap((one) => one.plan?.changes ?? [])),
      fault: cellsIn(alerts.filter((alert) => !isAboutFeed(alert))),
      outage: cellsIn(alerts.filter((alert) => alert.kind === "outage")),
    };
    return new Map(Object.entries(byState).flatMap(([state, ids]) => ids.map((id) => [id, state])));
  },
);

const stateOf = (id) => cellStates().get(id) ?? "well";
const STATE = {
  show: (name) => [swatch(`var(--${name})`), STATES[name]],
  save: (name) => STATES[name],
  order: (name) => Object.keys(STATES).indexOf(name),
};

/** A cell's cluster or pattern, or undefined. `colouring` is "cluster" or "pattern". */
function labelOf(colouring, cell) {
  const labels = parts.views.get(`${colouring}s/${cell.region}`)?.cells ?? {};
  return Object.hasOwn(labels, cell.cell_id) ? String(labels[cell.cell_id]) : undefined;
}

/** The clusters or patterns of the shown regions by key, each with a name and a colour of its own. */
function classesOf(colouring) {
  const views = viewsOf(`${colouring}s`);
  const classes = views.flatMap((view) =>
    distinct(Object.values(view.cells ?? {}))
      .map(String)
      .sort(naturally)
      .map((label) => {
        const name = label === "none" ? "Fits no pattern" : `${capitalised(colouring)} ${label}`;
        return { key: `${view.region}/${label}`, name: views.length > 1 ? `${view.region}: ${name}` : name };
      }),
  );
  return new Map(classes.map((one, index) => [one.key, { ...one, colour: distinctColour(index) }]));
}

/** A link to the map with only this cluster or pattern on it. */
const classLink = (colouring, region, label, ...text) =>
  link({ tab: "map", colouring, only: `${region}/${label}` }, text);
