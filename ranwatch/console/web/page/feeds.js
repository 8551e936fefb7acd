// How far the page can be trusted: the header, the notices under it, and the tab for feeds and monitors.

const OUTCOMES = ["accepted", "duplicate", "late", "rejected"];
/** Dropping less than this share of a feed's records is left to the Feeds tab. */
const NOTABLE_DROPPED_SHARE = 0.02;
const MOST_NOTICES = 3;

const shownFeeds = () => [...parts.feeds.values()].filter((feed) => feed.region === null || inRegion(feed));

const coverageOf = (monitor) => parts.coverage.get(`${monitor.monitor}/${monitor.region}`);

function connectionState() {
  const monitors = shownParts("monitors");
  if (trouble()) return trouble();
  if (saved) return "Saved report";
  if (!monitors.length) return "No data yet";
  const running = monitors.filter((monitor) => !hasEnded(monitor));
  if (!running.length) return "The feed has ended";
  return running.every((monitor) => monitor.silent) ? "The feed is silent" : "Live";
}

/** For each stream, how far it has been judged in the region that is furthest behind. */
function streamTimes() {
  const streams = Map.groupBy(shownParts("monitors"), (monitor) => monitor.stream);
  return [...streams].sort().map(([stream, monitors]) => {
    const running = monitors.filter((monitor) => !hasEnded(monitor));
    const regions = [...Map.groupBy(running.length ? running : monitors, (monitor) => monitor.region).values()];
    const timeMs = smallest(regions.map((own) => reachedMs(own) ?? Infinity));
    const silent = regions.filter((own) => own.some((monitor) => monitor.silent)).length;
    const where = silent < regions.length ? ` in ${counted(silent, "region")}` : "";
    const remark = silent ? ` (silent${where})` : !running.length && !saved && " (ended)";
    const reach = Number.isFinite(timeMs) ? `to ${localTime(timeMs)}` : "not judged yet";
    return element("span", { class: silent > 0 && "warning" }, `${capitalised(sourceName(stream))} ${reach}`, remark);
  });
}

function dropNotices() {
  const dropping = shownFeeds().filter((feed) => feed.dropped_share > NOTABLE_DROPPED_SHARE);
  return dropping
    .sort((a, b) => b.dropped_share - a.dropped_share)
    .slice(0, MOST_NOTICES)
    .map((feed) => {
      const where = feed.region && regionNames().length > 1 ? ` in region ${feed.region}` : "";
      const list = saved ? "The file rejected.jsonl" : "The topic of rejected records";
      return [
        strong(
          `${Math.round(feed.dropped_share * 100)}% of the ${sourceName(feed.stream)}${where} ${saved ? "were" : "are"} dropped. `,
        ),
        [feed.last_refusal, feed.remedy].map((text) => text && `${sentence(text)} `),
        `${list} has each with its reason.`,
      ];
    });
}

const unjudgedReasons = remembered(
  () => [shownCells(), unjudgedCells()],
  () => {
    const unjudged = unjudgedCells();
    const reasons = Map.groupBy(
      shownCells().filter((cell) => unjudged.has(cell.cell_id)),
      (cell) => unjudged.get(cell.cell_id),
    );
    return [...reasons].map(([reason, cells]) => [reason, cells.length]).sort((a, b) => b[1] - a[1]);
  },
);

const unjudgedCount = () => sum(unjudgedReasons().map(([, count]) => count));

function unjudgedNotice() {
  const reasons = unjudgedReasons();
  const [count, total] = [unjudgedCount(), shownCells().length];
  const told = reasons
    .slice(0, MOST_NOTICES)
    .map(([reason, cells]) => `${reasons.length > 1 ? `${counted(cells, "cell")}: ` : ""}${reason} `);
  // A monitor's own note has the remedy when its feed keeps it from working.
  const stuck = shownParts("monitors").filter((monitor) => monitor.note && coverageOf(monitor)?.judged);
  const remedies =
    count > total / 2
      ? distinct(stuck.map((monitor) => sentence(monitor.note))).filter((text) => !told.join().includes(text))
      : [];
  return (
    count > 0 && [
      strong(
        count === total
          ? "No cell is judged. "
          : `${number(count)} of ${counted(total, "cell")} ${count > 1 ? "are" : "is"} not judged. `,
      ),
      told,
      remedies.slice(0, MOST_NOTICES).map((text) => `${text} `),
      link({ tab: "map", colouring: "state", only: "unjudged" }, "List them"),
    ]
  );
}

/** Cells can be green by their success rates alone, while the monitor of their outages cannot work. */
function blindMonitorNotices() {
  const blind = shownParts("monitors").filter(
    (monitor) => monitor.note && findsOutages(coverageOf(monitor)) && !coverageOf(monitor).judged.length,
  );
  const told = unjudgedCount() > shownCells().length / 2;
  return told
    ? []
    : distinct(blind.map((monitor) => `${spoken(monitor.monitor)}: ${sentence(monitor.note)}`)).slice(0, MOST_NOTICES);
}

function drawHeader() {
  const state = connectionState();
  fill(byId("connection"), state);
  byId("connection").className = trouble() || state === "The feed is silent" ? "lost" : "";
  const zone = timeZone() === "UTC" ? "UTC" : `${timeZone()} (${zoneName(presentMs())})`;
  const learning = shownParts("monitors").filter((monitor) => monitor.learnt < 1).length;
  fill(
    byId("reach"),
    streamTimes(),
    learning > 0 && link({ tab: "feeds" }, `${counted(learning, "monitor")} still learning`),
    inline(`Times in ${zone}`),
  );
  const regions = distinct(["", ...regionNames(), chosen.region]).map((region) => [region, region || "All regions"]);
  fill(byId("region"), choiceField("Region", "region", regions, chosen.region));
  fill(
    byId("notices"),
    [...dropNotices(), unjudgedNotice(), ...blindMonitorNotices()].filter(Boolean).map((notice) => paragraph(notice)),
  );
}

function monitorState(monitor) {
  if (monitor.silent) return "Feed silent";
  if (monitor.learnt < 1) return `Learning: ${Math.floor(monitor.learnt * 100)}%`;
  return hasEnded(monitor) || saved ? "Feed ended" : "Watching";
}

function feedsPage() {
  const inOrder = (items, name) =>
    items.toSorted((a, b) => naturally(a.region ?? "", b.region ?? "") || naturally(a[name], b[name]));
  const [feeds, monitors] = [inOrder(shownFeeds(), "stream"), inOrder(shownParts("monitors"), "monitor")];
  const longestAgo = (a, b) => b.overdue - a.overdue || a.heard_until_ms - b.heard_until_ms;
  const load = async () => (await ask("sources", { region: chosen.region })).sort(longestAgo);
  const sources = answered("sources", [chosen.region], load, networkRefreshMs()).value ?? [];
  return [
    title("Feeds"),
    feeds.length ? table("Feeds", FEED_COLUMNS, feeds) : note("No record has come yet."),
    subtitle("Monitors"),
    note("A monitor starts when its stream has data. While it is learning it may miss faults."),
    monitors.length > 0 && table("Monitors", MONITOR_COLUMNS, monitors),
    sources.length > 0 && [
      subtitle("Sources"),
      note(
        "What has been learnt of how each cell delivers. Its delay is how far it is usually behind the promptest cells.",
      ),
      table("Sources", SOURCE_COLUMNS, sources),
    ],
  ];
}

function feedNote({ silent, ended, note, last_refusal, remedy }) {
  return [silent && "Silent", ended && "Ended", note, last_refusal, remedy].filter(Boolean).map(sentence).join(" ");
}

const STREAM_COLUMN = ["Stream", TEXT, (one) => capitalised(sourceName(one.stream))];
const REGION_COLUMN = ["Region", TEXT, (one) => one.region];
const PERIOD_COLUMN = ["Period", DURATION, (one) => one.period_s * 1000 || null];
const HEARD_COLUMN = ["Heard until", TIME, (one) => one.heard_until_ms];
const FEED_COLUMNS = [
  STREAM_COLUMN,
  REGION_COLUMN,
  ...OUTCOMES.map((outcome) => [spoken(outcome), NUMBER, (feed) => feed.records[outcome] ?? 0]),
  [saved ? "Dropped" : "Dropped lately", SHARE, (feed) => feed.dropped_share],
  PERIOD_COLUMN,
  HEARD_COLUMN,
  ["Note", TEXT, (feed) => feedNote(feed) || null],
];
const counting = (count) => (monitor) => (coverageOf(monitor)?.judged ? count(coverageOf(monitor)) : null);
const MONITOR_COLUMNS = [
  ["Monitor", TEXT, (monitor) => spoken(monitor.monitor)],
  STREAM_COLUMN,
  REGION_COLUMN,
  ["State", TEXT, monitorState],
  ["Judged up to", TIME, (monitor) => monitor.watermark_ms],
  ["Cells judged", NUMBER, counting(({ judged }) => judged.length)],
  ["Not judged", NUMBER, counting(({ unjudged }) => Object.values(unjudged).flat().length)],
  ["Note", TEXT, (monitor) => monitor.note || null],
];
const SOURCE_COLUMNS = [
  ["Cell", CELL, (source) => source.cell_id],
  STREAM_COLUMN,
  PERIOD_COLUMN,
  ["Usual delay", DURATION, (source) => source.delay_s * 1000],
  HEARD_COLUMN,
  ["Late", SHARE, (source) => source.late_share],
  ["Overdue", TEXT, (source) => (source.overdue ? "yes" : "no")],
];
