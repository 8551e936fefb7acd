"use strict";
// What every part of the page shares: the server's data, the reader's choices, and words for values.

const SEVERITIES = ["critical", "major", "minor", "info"];
const SOURCES = new Map([
  ["mdt", "MDT reports"],
  ["handovers", "handover counters"],
  ["sinr", "SINR reports"],
  ["kpis", "KPIs"],
]);
const UNITS = { db: "dB", dbm: "dBm", s: "s", ms: "ms", m: "m", km: "km", deg: "°" };
const ACRONYMS = /\b(rsrp|rsrq|sinr|rlf|prb|kpi|mdt|dl|ul|som|rrc|cqi|pci|tac|earfcn)\b/g;

const byId = (id) => document.getElementById(id);
const byName = (names, valueOf) => Object.fromEntries(names.map((name) => [name, valueOf(name)]));
/** A report's data, or null on the live page. */
const saved = JSON.parse(byId("saved").textContent);

/** The server's data by kind and key, and how often each kind has changed. */
const KINDS = ["cells", "incidents", "alerts", "monitors", "coverage", "heard", "views", "feeds", "facts"];
const parts = byName(KINDS, () => new Map());
const versions = byName(KINDS, () => 0);
const fact = (name) => parts.facts.get(name);
let disconnected = false;

/** What the reader has chosen. It is kept in the address, so that a link or the Back button restores it. */
const DEFAULT_CHOICE = {
  tab: "map",
  region: "",
  colouring: "state",
  only: "",
  incident: "",
  alert: "",
  cell: "",
  site: "",
  span: "",
  from: "",
  until: "",
  kpi: "",
  by: "cell",
  target: "",
};
const chosen = { ...DEFAULT_CHOICE };

/** The address of the page with these choices changed. */
function linkTo(changes) {
  const left = "tab" in changes || "cell" in changes || "site" in changes ? { cell: "", site: "", target: "" } : {};
  const entries = Object.entries({ ...chosen, ...left, ...changes });
  return `#${new URLSearchParams(entries.filter(([name, value]) => value !== DEFAULT_CHOICE[name]))}`;
}

function choose(changes) {
  location.hash = linkTo(changes);
}

const inRegion = (item) => !chosen.region || (item.regions ?? [item.region]).includes(chosen.region);
const shownParts = (kind) => [...parts[kind].values()].filter(inRegion);

/** A function that gives `compute()`, and runs it again only when one of `inputs()` has changed. */
function remembered(inputs, compute) {
  let last, value;
  return () => {
    const now = inputs();
    if (!last || now.some((input, i) => input !== last[i])) [value, last] = [compute(), now];
    return value;
  };
}

const naturally = new Intl.Collator("en", { numeric: true }).compare;
const largest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const smallest = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const sum = (values) => values.reduce((a, b) => a + b, 0);
const distinct = (values) => [...new Set(values)];
const idsOf = (cells) => cells.map((cell) => cell.cell_id);

const FORMATS = {
  small: new Intl.NumberFormat("en", { maximumSignificantDigits: 3 }),
  large: new Intl.NumberFormat("en", { maximumFractionDigits: 0 }),
  // Cut and not rounded, so that 99.996% does not pass for 100%.
  share: new Intl.NumberFormat("en", { style: "percent", maximumFractionDigits: 2, roundingMode: "trunc" }),
};
const number = (value) => FORMATS[Math.abs(value) < 100 ? "small" : "large"].format(value);
const percent = (share) => FORMATS.share.format(Number(share.toPrecision(6)));
const counted = (count, noun) => `${number(count)} ${noun}${count === 1 ? "" : "s"}`;
const capitalised = (text) => text.charAt(0).toUpperCase() + text.slice(1);
const sentence = (text) => capitalised(text) + (/[.!?]$/.test(text) ? "" : ".");
const sourceName = (stream) => SOURCES.get(stream) ?? stream;

function listed(names, most) {
  const rest = names.length - most;
  return names.slice(0, most).join(", ") + (rest > 0 ? ` and ${number(rest)} more` : "");
}

/** "rsrp_drop_db" becomes "RSRP drop (dB)". */
function spoken(name) {
  const words = name.split("_");
  const unit = words.length > 1 && Object.hasOwn(UNITS, words.at(-1)) ? ` (${UNITS[words.pop()]})` : "";
  const text = words
    .join(" ")
    .replace("failure like", "failure-like")
    .replace(ACRONYMS, (word) => word.toUpperCase());
  return capitalised(text) + unit;
}

/** Whether a value of this name runs from 0 to 1, and reads best in percent. */
const isShare = (name) => /(^|_)(share|availability)(_|$)|(success|drop|failure)_rate|_prb_use$/.test(name);

/** A colour of its own for each index. Neighbouring indexes differ in both hue and lightness. */
const distinctColour = (index) => `hsl(${((210 + index * 137.508) % 360).toFixed(1)} 55% ${[52, 68, 40][index % 3]}%)`;
