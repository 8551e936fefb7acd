// The list of incidents, and their table.

const MOST_LISTED = 200;

function placeOf({ cells, sites, regions }) {
  if (cells.length > 3 && sites.length)
    return `${counted(cells.length, "cell")} at ${sites.length > 1 ? counted(sites.length, "site") : `site ${sites[0]}`}`;
  return cells.length ? `${cells.length > 1 ? "cells" : "cell"} ${listed(cells, 3)}` : `region ${listed(regions, 3)}`;
}

const headline = (incident) => `${spoken(incident.kind)}: ${placeOf(incident)}`;
const alertsOf = (incident) => incident.alert_ids.map((id) => parts.alerts.get(id)).filter(Boolean);
const incidentLink = (incident, ...text) => link({ incident: incident.id, alert: "" }, text);

/** Until the incident's end, or as far as its own feeds have been judged. */
function endOf(incident) {
  const own = [...parts.monitors.values()].filter(
    (one) => incident.regions.includes(one.region) && incident.sources.includes(one.stream),
  );
  const alerted = alertsOf(incident).map((alert) => Date.parse(alert.time));
  return incident.end_ms ?? largest([incident.start_ms, reachedMs(own) ?? 0, ...alerted]);
}

const lengthMs = (incident) => endOf(incident) - incident.start_ms;

/** A change of pattern stops being followed after some days, which does not mean that the cell went back. */
function standingOf(incident) {
  if (incident.kind !== "pattern_change" || incident.state !== "over") return incident.state;
  const { old_pattern: before, new_pattern: after } = alertsOf(incident).at(-1)?.evidence ?? {};
  const now = labelOf("pattern", { cell_id: incident.cells[0], region: incident.regions[0] });
  if (before === after || now === undefined) return "closed";
  return now === before ? "over" : now === after ? "lasting" : "closed";
}

/** Open ones by severity and harm, and the rest by their start, the latest first. */
function worstFirst(a, b) {
  const harm =
    isOpen(a) &&
    (SEVERITIES.indexOf(a.severity) - SEVERITIES.indexOf(b.severity) ||
      (b.users_affected ?? 0) - (a.users_affected ?? 0));
  return isOpen(b) - isOpen(a) || harm || b.start_ms - a.start_ms || naturally(a.id, b.id);
}

const wantedId = () => chosen.incident || chosen.alert;

/** The incident that the address names, by its own id or by one of its alerts. Null if there is none. */
function chosenIncident() {
  const id = wantedId();
  const recent = id ? (incidents().get(id) ?? [...incidents().values()].find((one) => hasAlert(one, id))) : null;
  if (recent !== undefined) return recent;
  const { value, error } = answered("older", [id], () => ask("incidents", { id, ...ALL_TIME }));
  return value || error ? (value?.[0] ?? null) : undefined;
}

function passesFilters(incident) {
  const [text, severity] = [byId("filter-text").value.trim().toLowerCase(), byId("filter-severity").value];
  const { cells, sites, kind, cause, summary, id } = incident;
  const words = () => [...cells, ...sites, spoken(kind), cause ?? "", summary, id];
  return (
    inRegion(incident) &&
    SEVERITIES.indexOf(incident.severity) <= SEVERITIES.indexOf(severity) &&
    (!text || words().some((word) => word.toLowerCase().includes(text)))
  );
}

function clearFilters() {
  [byId("filter-text").value, byId("filter-severity").value] = ["", "info"];
  choose({ region: "" });
  redraw();
}

function drawIncidentList() {
  const all = [...incidents().values()];
  const shown = all.filter(passesFilters).sort(worstFirst);
  const own = all.filter(inRegion);
  // Alerts that belong to no incident are listed, but not counted.
  const [open, past] = [true, false].map((wanted) => own.filter((one) => !one.lone && isOpen(one) === wanted).length);
  const hidden = all.filter((one) => isOpen(one) && !passesFilters(one)).sort(worstFirst);
  const unjudged = unjudgedCount();
  const calm =
    unjudged === shownCells().length
      ? "Nothing is being judged, so faults would go unseen."
      : `No incidents${unjudged ? " among the cells that are judged" : ""}.`;
  fill(byId("incident-count"), `Incidents: ${number(open)} open, ${number(past)} past`);
  document.title = open ? `(${open}) ranwatch` : "ranwatch";
  fill(
    byId("filtered"),
    hidden.length > 0 && [
      `The filters hide ${counted(hidden.length, "open incident")}; the worst is ${hidden[0].severity}. `,
      button("Show all", clearFilters),
    ],
  );
  const current = chosenIncident()?.id;
  fill(
    byId("incidents"),
    shown.slice(0, MOST_LISTED).map((incident) => incidentRow(incident, incident.id === current)),
    shown.length > MOST_LISTED &&
      note(`${number(shown.length - MOST_LISTED)} more: use the filter, or the Incidents tab.`),
    !shown.length && note(own.length ? "No incident matches the filters." : calm),
  );
}

function badgesOf(incident) {
  return [badge(incident.severity), " ", incident.state !== "open" && [badge(standingOf(incident), "standing"), " "]];
}

function incidentRow(incident, isCurrent) {
  const lasted = duration(lengthMs(incident)) + (incident.end_ms == null ? " so far" : "");
  const users = incident.users_affected >= 0.5 && counted(Math.round(incident.users_affected), "user");
  const details = [lasted, users, incident.cause].filter(Boolean).map((text) => ` · ${text}`);
  const href = linkTo({ incident: incident.id, alert: "" });
  const tone = isOpen(incident) ? incident.severity : "ended";
  return element(
    "a",
    { key: incident.id, href, class: `incident ${tone}`, "aria-current": isCurrent && "true" },
    inline(badgesOf(incident), strong(headline(incident))),
    element("span", { class: "note" }, TIME.show(incident.start_ms), details),
  );
}

function incidentTable(items, key, whenEmpty) {
  if (!items.length) return note(whenEmpty);
  const what = { show: (text, incident) => incidentLink(incident, text) };
  return table(
    "Incidents",
    [
      ["Incident", what, (one) => spoken(one.kind)],
      ["Severity", SEVERITY, (one) => one.severity],
      ["State", TEXT, standingOf],
      ["Start", TIME, (one) => one.start_ms],
      ["End", TIME, (one) => one.end_ms],
      ["Duration", DURATION, lengthMs],
      ["Cells", CELLS, (one) => one.cells],
      ["Users affected", NUMBER, (one) => one.users_affected],
      ["Likely cause", TEXT, (one) => one.cause || null],
    ],
    items,
    key,
  );
}

/** The incidents of some cells, or of all, in a span. The latest come first. */
function pastIncidents(slot, identity, question) {
  const load = async () => {
    const lone = [...incidents().values()].filter((one) => one.lone).filter(answersTo(question));
    return [...(await ask("incidents", question)), ...lone].sort((a, b) => b.start_ms - a.start_ms);
  };
  return answered(slot, identity, load, question.cell ? 5000 : networkRefreshMs());
}

function incidentsPage() {
  const answer = pastIncidents("incidents", spanIdentity(), chosenSpan());
  const items = answer.value?.filter(inRegion);
  return [
    title("Incidents"),
    controls(spanPicker()),
    items ? incidentTable(items, "incidents", "No incident in this span.") : historyNotes(answer),
    forgottenNote(),
  ];
}

function forgottenNote() {
  const untilMs = fact("forgotten_until_ms");
  return (
    untilMs > chosenSpan().from &&
    note(`Incidents that ended before ${localTime(untilMs)} are no longer kept, and are not counted here.`)
  );
}
