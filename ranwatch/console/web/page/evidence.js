// The evidence of an alert, whichever monitor made it.

const COMPARISONS = [
  { suffixes: ["", "_expected"], labels: ["Observed", "Expected"] },
  { suffixes: ["_before", "_after"], labels: ["Before", "After"] },
];
const TITLES = new Map([
  ["compensation_neighbours", "Neighbours that can cover the area"],
  ["offload_neighbours", "Neighbours that its users usually move to"],
  ["cell_id", "Cell"],
  ["duration_s", "Lasted"],
  ["prb_per_mbit", "PRB per megabit"],
  ["z", "Standard deviations"],
  ["tilt", "Tilt (°)"],
  ["tilt_from", "Tilt now (°)"],
  ["tilt_to", "Advised tilt (°)"],
]);

const titleOf = (name) => TITLES.get(name) ?? spoken(name);
const isObject = (value) => value !== null && typeof value === "object" && !Array.isArray(value);

/** The chart first, then plain values, then what is nested. `key` is unique to this evidence. */
function evidenceBlocks(key, { history, z_scores: scores, by_cell: byCell, ...rest }) {
  // A degradation's values are in the unit of its KPI.
  if (typeof rest.kpi === "string")
    for (const name of ["observed", "expected"]) rest[name] &&= valueText(rest.kpi, rest[name]);
  const comparisons = COMPARISONS.map((comparison) => takeComparison(key, rest, comparison));
  const entries = Object.entries(rest).filter(([, value]) => value != null && value.length !== 0);
  const isNested = ([, value]) => isObject(value) || (Array.isArray(value) && value.some(isObject));
  const label = history?.label ?? "history";
  const cellFold = ([cell, own]) => folded(`${key}/${cell}`, cell, () => evidenceBlocks(`${key}/${cell}`, own));
  return [
    history?.time_ms && [timeChart(spoken(label), history, { share: isShare(label) }), chartKey(false)],
    isObject(scores) && scoreBars(scores),
    comparisons,
    facts(entries.filter((entry) => !isNested(entry)).map(([name, value]) => [titleOf(name), valueText(name, value)])),
    entries
      .filter(isNested)
      .map(([name, value]) => [heading(titleOf(name)), nestedBlock(`${key}/${name}`, titleOf(name), value)]),
    byCell && [heading("Cell by cell"), Object.entries(byCell).map(cellFold)],
  ];
}

/** Moves the values that come in pairs out of `values`, and into a table with a row for each pair. */
function takeComparison(key, values, { suffixes, labels }) {
  const stems = Object.keys(values)
    .filter((name) => name.endsWith(suffixes[1]))
    .map((name) => name.slice(0, -suffixes[1].length))
    .filter((stem) => Object.hasOwn(values, stem + suffixes[0]));
  const rows = stems.map((stem) => ({ stem, pair: suffixes.map((suffix) => values[stem + suffix]) }));
  for (const stem of stems) suffixes.forEach((suffix) => delete values[stem + suffix]);
  const kind = { show: (value, { stem }) => valueText(stem, value), numeric: true };
  const columns = [
    ["Measure", TEXT, ({ stem }) => titleOf(stem)],
    ...labels.map((label, i) => [label, kind, ({ pair }) => pair[i]]),
  ];
  return rows.length > 0 && table(labels.join(" and "), columns, rows, `${key}/${labels}`);
}

function nestedBlock(key, name, value) {
  if (isObject(value)) return element("div", { class: "nested" }, evidenceBlocks(key, value));
  const rows = value.filter(isObject);
  const column = (own) => {
    const numeric = rows.some((row) => typeof row[own] === "number");
    const isKpiValue = ["observed", "expected", "before", "after"].includes(own);
    const show = (one, row) => valueText(isKpiValue ? (row.kpi ?? own) : own, one);
    const kind = own === "cell_id" ? CELL : { show, numeric };
    return [titleOf(own), kind, (row) => (isObject(row[own]) ? valueText(own, row[own]) : row[own])];
  };
  return table(name, distinct(rows.flatMap(Object.keys)).map(column), rows, key);
}

function valueText(name, value) {
  if (value == null) return "–";
  const itemText = (item) => valueText(name, item);
  if (Array.isArray(value)) return listed(value.map(itemText), 30) || "none";
  if (isObject(value))
    return Object.entries(value)
      .map(([own, one]) => `${titleOf(own)}: ${valueText(own, one)}`)
      .join("; ");
  if (typeof value === "boolean") return value ? "yes" : "no";
  if (typeof value !== "number")
    return /^\d{4}-\d\d-\d\dT[\d:.]+Z$/.test(value) && Date.parse(value) ? localTime(Date.parse(value)) : value;
  if (name === "duration_s") return duration(value * 1000);
  if (isShare(name) && value >= 0 && value <= 1) return percent(value);
  if (name.endsWith("_ms") && value > 1e11 && value < 1e14) return localTime(value);
  return number(value);
}

/** What one stream saw. Its tilt advice is left out, since the incident has one plan for all its alerts. */
function alertBlock(alert, openAtFirst) {
  const { advice, ...evidence } = alert.evidence;
  const timeline = [
    ["Time", TIME, (step) => Date.parse(step.time)],
    ["Event", TEXT, (step) => step.state],
    ["Severity", SEVERITY, (step) => step.severity],
  ];
  const summary = `${spoken(alert.kind)}, from ${sourceName(alert.source)}${alert.state === "resolved" ? " (ended)" : ""}`;
  const content = () => [
    paragraph(alert.summary),
    evidenceBlocks(alert.id, evidence),
    heading("Timeline"),
    table("Timeline", timeline, alert.events, `${alert.id}/timeline`),
    note(`Alert ${alert.id}`),
  ];
  return folded(alert.id, summary, content, openAtFirst);
}
