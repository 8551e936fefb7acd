// The chosen incident in full.

const MOST_ALERTS_SHOWN = 30;

function planBlock({ id, plan }) {
  const { changes = [], reason, predicted, range, ...rest } = plan;
  const between = (pair, format) => distinct(pair.map(format)).join(" to ");
  const beams = range?.vertical_beamwidth && { vertical_beamwidth_deg: between(range.vertical_beamwidth, number) };
  const more = { ...predicted, ...rest, ...beams };
  return [
    heading(changes.length ? "Advice: tilt these neighbours" : "Advice: change no tilt"),
    changes.length > 0 && nestedBlock(`${id}/plan`, "Advised tilts", changes),
    reason && paragraph(reason),
    range &&
      paragraph([
        `The outage cuts off ${between(range.cut_off, percent)} of the area's users.`,
        changes.length > 0 &&
          ` The changes win back ${between(range.won_back, (share) => `${Math.round(share * 100)}%`)} of them.`,
      ]),
    Object.keys(more).length > 0 &&
      folded(`${id}/effect`, "Predicted effect and assumptions", () => evidenceBlocks(`${id}/effect`, more)),
  ];
}

/** The first thing to know about an incident that needs no repair any more. */
function outcomeBlock(incident) {
  const ended = incident.end_ms != null && zonedTime(incident.end_ms);
  const outcome = {
    over: `Over since ${ended}, after ${duration(lengthMs(incident))}.`,
    dismissed: "Dismissed as no fault. The monitors take such hours as normal for these cells.",
    lasting: "The change has lasted: the cell still behaves in the new way, which now counts as its normal.",
    closed: `No longer followed since ${ended}. The cell may still behave in the new way.`,
  }[standingOf(incident)];
  return [
    outcome && element("p", { class: "outcome" }, outcome),
    incident.restore_tilts?.length > 0 && [
      heading("Restore these tilts, if they were changed"),
      nestedBlock(`${incident.id}/restore`, "Tilts to restore", incident.restore_tilts),
    ],
  ];
}

function meanError(series, from, until) {
  const { observed, expected } = seriesWithin(series, { from, until });
  const errors = observed.flatMap((value, i) => (expected[i] == null ? [] : Math.abs(value - expected[i])));
  return sum(errors) / (errors.length || 1);
}

/** The KPI of the first cell that strayed furthest, from before the incident until after it. */
function courseBlock(incident) {
  const [cell, endMs] = [incident.cells[0], endOf(incident)];
  const marginMs = Math.max(2 * MINUTE_MS, 4 * (endMs - incident.start_ms));
  const span = { from: Math.floor(incident.start_ms - marginMs), until: Math.ceil(endMs + marginMs) };
  const { value } = answered("course", [incident.id, incident.end_ms], () =>
    ask("readings", { cell: [cell], ...span }),
  );
  const straying = (series) => {
    const typical = Math.abs(weightedMean(series.expected, series.covered_ms) ?? 0);
    const usualError = meanError(series, 0, incident.start_ms) + typical / 20;
    return meanError(series, incident.start_ms, endMs) / (usualError || Infinity);
  };
  const worst = value?.series.filter((one) => one.time_ms.length > 2).sort((a, b) => straying(b) - straying(a))[0];
  return (
    worst &&
    straying(worst) > 1 && [
      timeChart(`${spoken(worst.kpi)} of ${cell}`, worst, { share: isShare(worst.kpi), marks: [incident] }),
      chartKey(true),
    ]
  );
}

const placeLinks = ({ cells, sites, regions }) => [
  links(cells, cellLink, 6),
  sites.length > 0 && [sites.length > 1 ? " · sites " : " · site ", links(sites, siteLink, 4)],
  cells.length > 0 && " · ",
  `region ${listed(regions, 3)}`,
];

function incidentBlocks(incident) {
  const [alerts, open, users] = [alertsOf(incident), isOpen(incident), incident.users_affected];
  const course = incident.cells.length > 0 && courseBlock(incident);
  const cells = () => cellTable("Cells of the incident", incident.cells.map(cellNamed));
  return [
    title(badgesOf(incident), headline(incident)),
    !open && outcomeBlock(incident),
    paragraph(!open && "What happened: ", incident.summary),
    facts([
      ["Began", zonedTime(incident.start_ms)],
      [incident.end_ms == null ? "So far" : "Lasted", duration(lengthMs(incident))],
      ["Users affected", users != null && number(users < 1 ? users : Math.round(users))],
      ["Likely cause", incident.cause && capitalised(incident.cause)],
      ["How sure", incident.confidence],
      ["Where", placeLinks(incident)],
      [
        incident.state === "dismissed" ? "Dismissed" : "Acknowledged",
        incident.feedback_at && [localTime(Date.parse(incident.feedback_at)), incident.note && `: ${incident.note}`],
      ],
    ]),
    !incident.lone && feedbackForm(incident),
    open && incident.plan && planBlock(incident),
    course,
    incident.cells.length > 6 && folded(`${incident.id}/cells`, `All ${counted(incident.cells.length, "cell")}`, cells),
    heading(open ? "Evidence" : "What was seen at the time"),
    alerts
      .slice(0, MOST_ALERTS_SHOWN)
      .map((alert, i) => alertBlock(alert, alert.id === chosen.alert ? open : open && !course && i === 0)),
    alerts.length > MOST_ALERTS_SHOWN && note(`And ${counted(alerts.length - MOST_ALERTS_SHOWN, "more alert")}.`),
    !alerts.length && note("Its alerts are too old to be kept on the page. `ranwatch alerts` prints them."),
    !incident.lone && note(`Incident ${incident.id}`),
  ];
}

const closeIncident = () => choose({ incident: "", alert: "" });

function drawIncident() {
  const incident = chosenIncident();
  byId("incident").hidden = !wantedId();
  const elsewhere = saved ? "run" : "console, or too old";
  const why = `No incident or alert has the id “${wantedId()}” here. The link may be for another ${elsewhere}.`;
  const missing = incident === null ? [title("Not found"), paragraph(why)] : title("Looking for it …");
  fill(
    byId("incident"),
    wantedId() && [button("Close", closeIncident, { class: "close" }), incident ? incidentBlocks(incident) : missing],
  );
}
