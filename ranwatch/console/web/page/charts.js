// Charts, as SVG that the style sheet colours. Positions across are in percent, so a chart fits any width.

const PLOT_HEIGHT = 110;
const TIME_STEPS_MS = [
  1e3,
  5e3,
  15e3,
  30e3,
  ...[1, 2, 5, 15, 30].map((n) => n * MINUTE_MS),
  ...[1, 3, 6, 12].map((n) => n * HOUR_MS),
];

/** About `count` round values between `low` and `high`. */
function roundTicks(low, high, count) {
  const rough = (high - low) / count;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough);
  const first = Math.ceil(low / step - 1e-9);
  return Array.from({ length: Math.floor(high / step + 1e-9) - first + 1 }, (_, i) =>
    Number(((first + i) * step).toPrecision(12)),
  );
}

/** Up to four round local times, each with its label. */
function timeTicks(fromMs, untilMs) {
  const rough = (untilMs - fromMs) / 4;
  const step = TIME_STEPS_MS.find((one) => one >= rough) ?? Math.ceil(rough / DAY_MS) * DAY_MS;
  const first = Math.ceil((fromMs + offsetMs(fromMs)) / step);
  const times = Array.from({ length: 5 }, (_, i) => fromWallMs((first + i) * step)).filter((time) => time <= untilMs);
  const label = (text) =>
    step >= DAY_MS || text.endsWith("T00:00:00") ? text.slice(0, 10) : text.slice(11, step < MINUTE_MS ? 19 : 16);
  return times.map((time) => [time, label(wallClock(time))]);
}

/** The pen lifts where a value is missing or the data has a gap. A lone value shows as a dot. */
function linePath({ time_ms: times, covered_ms: lengths }, values, x, y) {
  const joins = (i) =>
    values[i - 1] != null && !(lengths && times[i] - times[i - 1] > 1.9 * Math.max(lengths[i - 1], lengths[i]));
  return values
    .map((value, i) => {
      if (value == null) return "";
      const point = `${x(times[i]).toFixed(2)} ${y(value).toFixed(1)}`;
      return joins(i) ? `L${point}` : `M${point}h0`;
    })
    .join("");
}

/**
 * Observed against expected over time. `series` has the lists `time_ms`, `observed` and `expected`.
 * `marks` are spans to shade, each with `start_ms` and `end_ms`.
 */
function timeChart(label, series, { share = false, marks = [] } = {}) {
  const { time_ms: times, observed, expected = [] } = series;
  const values = [...observed, ...expected].filter((value) => value != null);
  if (!values.length) return null;
  const [least, most] = [smallest(values), largest(values)];
  // Counts are drawn from zero. Rates near 100% and levels in dB would then be flat lines.
  const bottom = least < 0 || (share && least > 0.5) ? least - (most - least || Math.abs(least) / 50) / 5 : 0;
  const top = most > bottom ? most + (most - bottom) / 20 : 1;
  const [fromMs, untilMs] = [times[0], Math.max(times.at(-1), times[0] + 1000)];
  const x = (time) => (100 * (time - fromMs)) / (untilMs - fromMs);
  const y = (value) => PLOT_HEIGHT * (1 - (value - bottom) / (top - bottom));
  const valueText = (value) => (value == null ? "not known" : share ? percent(value) : number(value));
  const reading = (i) => `${localTime(times[i])}: ${valueText(observed[i])}, expected ${valueText(expected[i])}`;
  const onpointermove = ({ currentTarget: plot, clientX }) => {
    const { left, width } = plot.getBoundingClientRect();
    const away = times.map((time) => Math.abs(x(time) - (100 * (clientX - left)) / width));
    plot.closest("figure").querySelector(".reading").textContent = reading(away.indexOf(smallest(away)));
  };
  const shade = ({ start_ms: start, end_ms: end }) => {
    const [left, right] = [Math.max(0, x(start)), Math.min(100, x(end ?? untilMs))];
    return (
      right >= left &&
      element("rect", { class: "mark", x: left, width: Math.max(0.3, right - left), y: 0, height: PLOT_HEIGHT })
    );
  };
  const tickText = (value) =>
    share
      ? percent(value)
      : value.toLocaleString("en", { notation: top >= 1e5 ? "compact" : "standard", maximumSignificantDigits: 4 });
  const description = `${label}, from ${localTime(fromMs)}. The last reading is at ${reading(times.length - 1)}`;
  return element(
    "figure",
    { class: "chart", key: label },
    element("figcaption", {}, strong(label), element("span", { class: "reading" }, reading(times.length - 1))),
    element(
      "svg",
      { role: "img", "aria-label": description, height: PLOT_HEIGHT, onpointermove, onpointerdown: onpointermove },
      roundTicks(bottom, top, 4).map((value) => [
        element("line", { class: "grid", x2: "100%", y1: y(value), y2: y(value) }),
        element("text", { x: -6, y: y(value) + 4, "text-anchor": "end" }, tickText(value)),
      ]),
      timeTicks(fromMs, untilMs)
        .filter(([time]) => x(time) < 92)
        .map(([time, text]) => [
          element("line", { class: "grid", x1: `${x(time)}%`, x2: `${x(time)}%`, y2: PLOT_HEIGHT + 4 }),
          element("text", { x: `${x(time)}%`, y: PLOT_HEIGHT + 16, "text-anchor": "middle" }, text),
        ]),
      element(
        "svg",
        { viewBox: `0 0 100 ${PLOT_HEIGHT}`, preserveAspectRatio: "none" },
        marks.map(shade),
        element("path", { class: "expected", d: linePath(series, expected, x, y) }),
        element("path", { class: "observed", d: linePath(series, observed, x, y) }),
      ),
    ),
  );
}

/** The key to `timeChart`. */
function chartKey(withMarks) {
  const entry = (name, text) => inline(element("span", { class: `key ${name}` }), text);
  return element(
    "p",
    { class: "note keys" },
    entry("observed", "Observed"),
    entry("expected", "Expected"),
    withMarks && entry("mark", "Incident"),
  );
}

/** A bar for each z-score. Those beyond three standard deviations stand out. */
function scoreBars(scores) {
  const entries = Object.entries(scores)
    .filter(([, score]) => typeof score === "number")
    .slice(0, 30);
  const longest = largest([3, ...entries.map(([, score]) => Math.abs(score))]);
  const bar = (score) =>
    element("span", {
      class: `score ${Math.abs(score) >= 3 ? "major" : ""}`,
      style: `width: ${(70 * Math.abs(score)) / longest}%`,
    });
  return (
    entries.length > 0 && [
      heading("Standard deviations from normal"),
      facts(entries.map(([name, score]) => [spoken(name), [bar(score), number(score)]])),
    ]
  );
}
