// What the reader can change: acknowledging, dismissing and maintenance.

/** By form: what the server last answered, and whether an answer is awaited. */
const outcomes = new Map();

/** Why this page cannot write, or "" if it can. Undefined until the server has said. */
function writeRefusal() {
  if (saved) return "This is a saved report.";
  // Another site could frame the page, and lure the reader into clicking on it.
  if (window.top !== window) return "The page changes nothing from inside a frame.";
  return answered("writes", [disconnected], () => askServer("actions", {}), MINUTE_MS).value?.refusal;
}

async function send(key, action, body, form) {
  if (outcomes.get(key)?.waiting) return;
  outcomes.set(key, { text: "Sending …", waiting: true });
  redraw();
  try {
    const request = { method: "POST", headers: { "Content-Type": "application/json" }, body: JSON.stringify(body) };
    const response = await fetch(`actions/${action}`, { ...request, signal: AbortSignal.timeout(2 * MINUTE_MS) });
    outcomes.set(key, { text: sentence((await response.text()).trim()), failed: !response.ok });
    if (response.ok) form?.reset();
  } catch {
    outcomes.set(key, { text: "ranwatch did not answer, so this may not have been saved.", failed: true });
  }
  redraw();
}

function outcomeOf(key) {
  const { text, failed } = outcomes.get(key) ?? {};
  return element("p", { key: "outcome", "aria-live": "polite", class: failed ? "problem" : "note" }, text);
}

function feedbackForm({ id, state, cells }) {
  if (saved || writeRefusal() === undefined) return null;
  if (writeRefusal()) return state === "open" && note(`To take it, run: ranwatch ack ${id}. ${writeRefusal()}`);
  const warning = `Dismiss this as no fault? The monitors will take such hours as normal for ${counted(cells.length, "cell")}.`;
  const act = (action) => (event) => {
    const { form } = event.target;
    if (action === "ack" || confirm(warning)) send(id, action, { id, note: form.elements.note.value }, form);
  };
  return element(
    "form",
    { key: id, class: "controls", onsubmit: (event) => event.preventDefault() },
    inputField("Note", { name: "note", maxlength: 500 }),
    state === "open" && button("Acknowledge", act("ack"), { key: "ack", class: "action primary" }),
    state === "dismissed"
      ? button("It was a fault", act("ack"), { key: "dismiss", class: "action" })
      : button("Dismiss", act("dismiss"), { key: "dismiss", class: "action" }),
    outcomeOf(id),
  );
}

const SCOPES = [
  ["cell", "Cell"],
  ["site", "Site"],
  ["region", "Region"],
];

function maintenanceForm() {
  const [, scope = "cell", name = ""] = chosen.target.match(/^(cell|site):(.*)$/s) ?? [];
  const onsubmit = (event) => {
    event.preventDefault();
    const { scope, name, start, hours, reason } = Object.fromEntries(new FormData(event.target));
    const times = { start_ms: start ? fromWallClock(start) : null, length_ms: Math.round(hours * HOUR_MS) };
    send("maintenance", "maintenance", { scope, name: name.trim(), reason, ...times }, event.target);
  };
  const scopes = Object.assign(picker(SCOPES, scope), { name: "scope" });
  return element(
    "form",
    { key: chosen.target, class: "controls stacked", onsubmit },
    field("Of a", scopes),
    inputField("Name", { name: "name", value: name, required: true }),
    inputField("Start (empty for now)", { name: "start", type: "datetime-local" }),
    inputField("Hours", { name: "hours", type: "number", value: 2, min: 0.01, step: "any", required: true }),
    inputField("Reason", { name: "reason", maxlength: 500 }),
    element("button", { class: "action primary" }, "Plan maintenance"),
  );
}

function maintenanceTable(entries) {
  // Ending goes by name, and takes what is under way first.
  const canEnd = (entry) =>
    writeRefusal() === "" &&
    entry.end_ms > presentMs() &&
    (isUnderWay(entry) ||
      !entries.some((other) => isUnderWay(other) && other.scope === entry.scope && other.name === entry.name));
  const standing = (entry) => (entry.end_ms <= presentMs() ? "over" : isUnderWay(entry) ? "under way" : "planned");
  const endButton = ({ scope, name }, label) =>
    button(label, () => send("maintenance", "end-maintenance", { scope, name }), { class: "action" });
  const withButton = {
    show: (text, entry) => [text, " ", canEnd(entry) && endButton(entry, isUnderWay(entry) ? "End" : "Cancel planned")],
  };
  const linked = { show: (name, { scope }) => (scope === "region" ? name : link({ [scope]: name }, name)) };
  const count = (cells) => (cells ? number(cells) : element("span", { class: "problem" }, "Matches no cell"));
  const columns = [
    ["Start", TIME, (entry) => entry.start_ms],
    ["End", TIME, (entry) => entry.end_ms],
    ["Of a", TEXT, (entry) => entry.scope],
    ["Name", linked, (entry) => entry.name],
    ["Cells", { ...NUMBER, show: count }, (entry) => cellsUnder(entry).length],
    ["Reason", TEXT, (entry) => entry.reason || null],
    ["State", withButton, standing],
  ];
  const latestFirst = entries.toSorted((a, b) => b.start_ms - a.start_ms);
  return table("Maintenance", columns, latestFirst);
}

function maintenancePage() {
  const entries = fact("maintenance") ?? [];
  return [
    title("Maintenance"),
    note("Cells under maintenance raise no alerts, and the monitors learn nothing from those hours."),
    writeRefusal() === ""
      ? maintenanceForm()
      : !saved && writeRefusal() && note(`To plan it, run: ranwatch maintenance. ${writeRefusal()}`),
    outcomeOf("maintenance"),
    entries.length ? maintenanceTable(entries) : note("No maintenance is planned."),
  ];
}
