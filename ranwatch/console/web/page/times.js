// Times, as the network's own clocks show them, wherever the reader sits.

const [MINUTE_MS, HOUR_MS, DAY_MS] = [60e3, 3600e3, 86400e3];

/** The time zone of the chosen region, or else the one that most regions have. */
const timeZone = remembered(
  () => [fact("zones"), chosen.region],
  () => {
    const { usual = "UTC", regions = {} } = fact("zones") ?? {};
    if (chosen.region) return Object.hasOwn(regions, chosen.region) ? regions[chosen.region] : usual;
    const groups = [...Map.groupBy(Object.values(regions), (zone) => zone)];
    return groups.sort((a, b) => b[1].length - a[1].length)[0]?.[0] ?? usual;
  },
);

const offsetFormat = remembered(
  () => [timeZone()],
  () => new Intl.DateTimeFormat("en", { timeZone: timeZone(), timeZoneName: "longOffset" }),
);

/** Such as "+02:00". */
const offsetText = (timeMs) =>
  offsetFormat()
    .format(timeMs)
    .match(/GMT([+-]\d\d:\d\d)/)?.[1] ?? "+00:00";
const offsetMs = (timeMs) => -Date.parse(`1970-01-01T00:00${offsetText(timeMs)}`);

/** Such as "2026-03-02T14:00:05", without a zone. */
const wallClock = (timeMs) => new Date(timeMs + offsetMs(timeMs)).toISOString().slice(0, 19);
const isoTime = (timeMs) => wallClock(timeMs) + offsetText(timeMs);
const localTime = (timeMs) => wallClock(timeMs).replace("T", " ").replace(/:00$/, "");
const zoneName = (timeMs) => (offsetMs(timeMs) ? `UTC${offsetText(timeMs)}` : "UTC");
const zonedTime = (timeMs) => `${localTime(timeMs)} (${zoneName(timeMs)})`;

/** The moment at which the network's clocks show `wallMs`, a wall time counted as if it were UTC. */
const fromWallMs = (wallMs) => wallMs - offsetMs(wallMs - offsetMs(wallMs));

/** The inverse of `wallClock`. NaN for anything that is no time. */
function fromWallClock(text) {
  const wallMs = Date.parse(`${text}Z`);
  return Number.isNaN(wallMs) ? NaN : fromWallMs(wallMs);
}

/** 32,700,000 becomes "9 h 5 min". */
function duration(spanMs) {
  const seconds = spanMs / 1000;
  const counts = { d: seconds / 86400, h: (seconds / 3600) % 24, min: (seconds / 60) % 60, s: seconds % 60 };
  const parts = Object.entries(counts).map(([unit, count]) => count >= 1 && `${Math.floor(count)} ${unit}`);
  const largest = parts.findIndex(Boolean);
  return largest < 0 ? "0 s" : parts.slice(largest, largest + 2).filter(Boolean).join(" ");
}

/** How far the data reaches. Spans count back from here, and not from the reader's clock. */
function reachedMs(items = shownParts("monitors")) {
  const judgedMs = largest(items.map((monitor) => monitor.watermark_ms ?? -Infinity));
  return Number.isFinite(judgedMs) ? judgedMs : null;
}

/** The present. A report and the demo have no other than that of their data. */
const presentMs = () => (saved || fact("simulated") ? reachedMs() : null) ?? Date.now();

const SPANS = new Map([
  ["1h", ["Last hour", HOUR_MS]],
  ["24h", ["Last 24 hours", DAY_MS]],
  ["7d", ["Last 7 days", 7 * DAY_MS]],
  ["30d", ["Last 30 days", 30 * DAY_MS]],
  ["all", ["All that is kept", Infinity]],
  ["custom", ["From … until …"]],
]);
const spanChoice = () => (SPANS.has(chosen.span) ? chosen.span : saved ? "all" : "7d");
const ALL_TIME = { from: 0, until: 8e15 };

/** The chosen span in epoch milliseconds. */
function chosenSpan() {
  if (spanChoice() === "custom") {
    return { from: fromWallClock(chosen.from) || ALL_TIME.from, until: fromWallClock(chosen.until) || ALL_TIME.until };
  }
  return { ...ALL_TIME, from: Math.max(0, (reachedMs() ?? 0) - SPANS.get(spanChoice())[1]) };
}

/** Changes when the reader chooses another span, but not as the data moves on. */
const spanIdentity = () => [spanChoice(), chosen.from, chosen.until, chosen.region, reachedMs() === null];

function spanPicker() {
  const onchange = ({ target }) => choose({ [target.name]: target.value });
  const bound = (name) =>
    inputField(capitalised(name), { name, type: "datetime-local", value: chosen[name], onchange });
  const options = [...SPANS].map(([name, [title]]) => [name, title]);
  const { from, until } = chosenSpan();
  return [
    choiceField("Span", "span", options, spanChoice()),
    spanChoice() === "custom" && [bound("from"), bound("until")],
    from >= until && element("span", { class: "problem" }, "The span ends before it begins."),
  ];
}
