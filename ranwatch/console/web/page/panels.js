// The tabs for patterns and mobility groups.

const MOST_REGIONS = 4;
const MOST_KPIS = 14;
const MOST_PATHS = 10;

function byRegion(views, blocksOf, whenEmpty) {
  return [
    views.length > MOST_REGIONS && note(`The first ${MOST_REGIONS} of ${views.length} regions. Choose one above.`),
    views.slice(0, MOST_REGIONS).map(blocksOf),
    !views.length && note(whenEmpty),
  ];
}

function patternsPage() {
  const known = classesOf("pattern");
  const blocksOf = (view) => {
    const patterns = view.patterns.filter((pattern) => pattern.size > 0);
    const colourOf = (id) => known.get(`${view.region}/${id}`)?.colour;
    const withSwatch = { show: (id) => [swatch(colourOf(id)), id] };
    const withLink = {
      show: (size, { id }) => classLink("pattern", view.region, id, counted(size, "cell")),
      numeric: true,
    };
    const columns = [
      ["Pattern", withSwatch, (one) => one.id],
      ["Cells", withLink, (one) => one.size],
      ["What sets it apart", TEXT, (one) => one.description],
    ];
    return [
      title(`How cells behave in region ${view.region}`),
      table("Patterns", columns, patterns, `patterns/${view.region}`),
      heading("Profiles"),
      note("Each pattern against the average cell, in standard deviations, for the KPIs that differ most."),
      profileTable(view.region, patterns),
      heading("Self-organising map"),
      note(
        "Each square is a way to behave, and squares that lie close together are alike. Its colour is its pattern, and its number counts cells.",
      ),
      somGrid(view, patterns, colourOf),
    ];
  };
  return byRegion(
    viewsOf("patterns").filter((view) => view.patterns?.length),
    blocksOf,
    "No patterns yet: they need some days of KPIs.",
  );
}

function profileTable(region, patterns) {
  const scoreOf = ({ profile }, kpi) => (Object.hasOwn(profile, kpi) ? profile[kpi] : null);
  const strength = (kpi) => largest(patterns.map((pattern) => Math.abs(scoreOf(pattern, kpi))));
  const kpis = distinct(patterns.flatMap(({ profile }) => Object.keys(profile))).sort(
    (a, b) => strength(b) - strength(a),
  );
  const shaded = {
    numeric: true,
    show: (z) =>
      z.toLocaleString("en", { signDisplay: "exceptZero", minimumFractionDigits: 1, maximumFractionDigits: 1 }),
    style: (z) =>
      `background: ${z > 0 ? "rgb(220 60 60" : "rgb(50 120 220"} / ${Math.min(0.5, Math.abs(z) / 6).toFixed(2)})`,
  };
  const columns = [
    ["KPI", TEXT, (kpi) => kpi],
    ...patterns.map((one) => [`Pattern ${one.id}`, shaded, (kpi) => scoreOf(one, kpi)]),
  ];
  return table("Profiles", columns, kpis.slice(0, MOST_KPIS), `profiles/${region}`);
}

function somGrid({ som, som_counts: counts }, patterns, colourOf) {
  const square = (pattern, i) => {
    const [colour, count] = [pattern == null ? undefined : colourOf(pattern), counts.flat()[i]];
    return element(
      "span",
      { style: `background: ${colour ?? "var(--ground)"}`, title: colour && `Pattern ${pattern}` },
      count > 0 && inline(number(count)),
    );
  };
  const style = `grid-template-columns: repeat(${som[0].length}, minmax(0, 34px))`;
  return element(
    "div",
    { class: "som", style, role: "img", "aria-label": "The self-organising map, coloured by pattern" },
    som.flat().map(square),
  );
}

function mobilityPage() {
  const blocksOf = ({ region, groups, static: resting, ungrouped }) => {
    const bySize = groups.toSorted((a, b) => b.size - a.size);
    const withSwatch = {
      show: (id, group) => [bySize.indexOf(group) < MOST_PATHS && swatch(distinctColour(bySize.indexOf(group))), id],
    };
    const columns = [
      ["Group", withSwatch, (group) => group.id],
      ["Users", NUMBER, (group) => group.size],
      ["Mobility", TEXT, (group) => group.level],
      ["Cells passed", { show: (path) => path.join(" → ") }, (group) => group.path],
      ["Likely next cell", CELL, (group) => group.next_cell],
    ];
    const together = counted(sum(groups.map((group) => group.size)), "user");
    return [
      title(`Users who move together in region ${region}`),
      note(
        `${together} in ${counted(groups.length, "group")}, ${number(ungrouped)} moving alone and ${number(resting)} at rest.`,
      ),
      groups.length > 0 && table("Groups", columns, bySize, `groups/${region}`),
      pathChart(bySize.slice(0, MOST_PATHS)),
    ];
  };
  return byRegion(
    viewsOf("mobility").filter((view) => view.groups),
    blocksOf,
    "No groups yet: they need about a minute of SINR reports.",
  );
}

function pathChart(groups) {
  const located = (ids) => ids.map((id) => allCells().get(id)).filter((cell) => cell && isLocated(cell));
  const passed = located(distinct(groups.flatMap((group) => [...group.path, group.next_cell])));
  if (!passed.length) return null;
  const plane = projection(passed);
  const shapeOf = (cell) => sectorShape(cell, plane.place(cell));
  const box = boxAround(passed.map(shapeOf));
  const scale = Math.min(640 / (box.right - box.left), 420 / (box.top - box.bottom));
  const at = ({ x, y }, angle = 0, reach = 0) => [
    (x + reach * Math.sin(angle) - box.left) * scale,
    (box.top - y - reach * Math.cos(angle)) * scale,
  ];
  const sector = (shape) => {
    const arc = (reach) =>
      Array.from({ length: 13 }, (_, i) => at(shape, shape.bearing + shape.half * (i / 6 - 1), reach));
    return element("path", {
      class: "sector",
      d: `M${[...arc(shape.outer), ...arc(shape.inner).reverse()].join("L")}Z`,
    });
  };
  const route = (group, index) => {
    // Each group passes a cell at its own spot, or paths over the same cells would hide each other.
    const [path, next] = [group.path, [group.next_cell]].map((ids) =>
      located(ids).map((cell) => at(shapeOf(cell).middle, 2.4 * index, 0.15 * cell.radius_m)),
    );
    return (
      path.length > 0 &&
      element(
        "g",
        { style: `color: ${distinctColour(index)}` },
        element("path", { class: "route", d: `M${path.join("L")}` }),
        element("path", { class: "route next", d: `M${[path.at(-1), ...next].join("L")}` }),
        element("circle", { cx: path.at(-1)[0], cy: path.at(-1)[1], r: 6, fill: "currentColor" }),
      )
    );
  };
  const name = (shape) =>
    element("text", { x: at(shape.middle)[0], y: at(shape.middle)[1], "text-anchor": "middle" }, shape.cell.cell_id);
  const viewBox = `-20 -10 ${(box.right - box.left) * scale + 40} ${(box.top - box.bottom) * scale + 20}`;
  return [
    heading("Paths"),
    note("The dot is the group's present cell, and the dotted line leads to the likely next one."),
    element(
      "svg",
      { class: "paths", viewBox, role: "img", "aria-label": "The paths in the table above" },
      passed.map(shapeOf).map(sector),
      groups.map(route),
      passed.map(shapeOf).map(name),
    ),
  ];
}
