// The past: readings and incidents. The live page asks its server, and a report answers from what it holds.

async function askServer(path, parameters) {
  const query = new URLSearchParams(
    Object.entries(parameters).flatMap(([name, value]) => [value].flat().map((one) => [name, one])),
  );
  const response = await fetch(`${path}?${query}`, { signal: AbortSignal.timeout(MINUTE_MS) });
  if (!response.ok) throw new Error(await response.text());
  return response.json();
}

const unpackedLists = new Map();

/** One of the lists that a report holds compressed. */
function unpacked(name) {
  if (!unpackedLists.has(name)) {
    const bytes = Uint8Array.from(atob(saved.packed[name]), (letter) => letter.charCodeAt(0));
    unpackedLists.set(
      name,
      new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json(),
    );
  }
  return unpackedLists.get(name);
}

/** The commands print only the first eight characters of an id, so those will do. */
const hasAlert = (incident, id) =>
  incident.alert_ids.some((name) => name === id || (id.length >= 8 && name.startsWith(id)));

/** The test for incidents in a span: those with this id or alert, or else of these cells, or else all. */
function answersTo({ cell: cells = [], id, from, until }) {
  const isNamed = (one) => (id ? hasAlert(one, id) : !cells.length || cells.some((cell) => one.cells.includes(cell)));
  return (one) => one.start_ms < until && (one.end_ms ?? Infinity) >= from && isNamed(one);
}

function seriesWithin(series, { from, until }) {
  const kept = series.time_ms.map((time, i) => time + series.covered_ms[i] > from && time < until);
  const within = (name) => series[name].filter((_, i) => kept[i]);
  return { ...series, ...byName(["time_ms", "covered_ms", "observed", "expected"], within) };
}

/** The mean of `values`, each weighed by its `weights`. Null if none is known. */
function weightedMean(values, weights) {
  const total = sum(weights.filter((_, i) => values[i] != null));
  return total ? sum(values.map((value, i) => (value ?? 0) * weights[i])) / total : null;
}

/** The questions that `web/live.py` answers, answered alike from a report. */
const SAVED_ANSWERS = {
  async readings({ cell: cells, ...span }) {
    const [series, extents] = await Promise.all(["series", "extents"].map(unpacked));
    const own = series.filter((one) => cells.includes(one.cell_id)).map((one) => seriesWithin(one, span));
    return {
      series: own.filter((one) => one.time_ms.length),
      extents: extents.filter((extent) => cells.includes(extent.cell_id)),
    };
  },
  async means({ kpi, ...span }) {
    const [series, extents] = await Promise.all(["series", "extents"].map(unpacked));
    const within = series.filter((one) => one.kpi === kpi).map((one) => seriesWithin(one, span));
    const seriesOf = new Map(within.filter((one) => one.time_ms.length).map((one) => [one.cell_id, one]));
    return extents.map((extent) => {
      const { covered_ms: lengths, observed, expected } = seriesOf.get(extent.cell_id) ?? {};
      if (!lengths) return extent;
      const difference = observed.map((value, i) => (expected[i] == null ? null : value - expected[i]));
      const lists = { observed, expected, difference };
      const means = byName(Object.keys(lists), (name) => weightedMean(lists[name], lengths));
      return { ...extent, covered_ms: sum(lengths), ...means };
    });
  },
  async sources({ cell: cells, region }) {
    return (await unpacked("sources")).filter((one) =>
      cells ? cells.includes(one.cell_id) : !region || one.region === region,
    );
  },
  incidents: async (question) => [...parts.incidents.values()].filter(answersTo(question)),
};

const ask = (path, parameters) => (saved ? SAVED_ANSWERS[path](parameters) : askServer(path, parameters));
const answers = new Map();

/**
 * What `load` gave, as `{ value, error }`; both are undefined until it has answered, which redraws the page.
 * It is asked at once when `identity` changes, and again every `everyMs` while the page is live.
 */
function answered(slot, identity, load, everyMs = 10_000) {
  const key = JSON.stringify(identity);
  if (answers.get(slot)?.key !== key) answers.set(slot, { key, dueMs: 0 });
  const answer = answers.get(slot);
  if (performance.now() >= answer.dueMs) {
    answer.dueMs = Infinity;
    load()
      .then(
        (value) => Object.assign(answer, { value, error: undefined }),
        (error) => Object.assign(answer, { error }),
      )
      .then(() => {
        if (!saved) {
          answer.dueMs = performance.now() + everyMs;
          setTimeout(redraw, everyMs + 10);
        }
        redraw();
      });
  }
  return answer;
}

/** How often to ask about the whole network. In a large one the answer takes megabytes. */
const networkRefreshMs = () => (allCells().size > 2000 ? MINUTE_MS : 5000);

/** What to say while an answer is missing, or the history is not whole. */
function historyNotes({ value, error }) {
  return [
    error
      ? element("p", { class: "problem" }, `The history could not be read: ${error.message}`)
      : value === undefined && note("Reading the history …"),
    fact("history")?.note && note(fact("history").note),
  ];
}
