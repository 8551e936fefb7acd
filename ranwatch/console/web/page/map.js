// The map of cells, its legend and its search.

const COLOURINGS = { state: "State", cluster: "Cluster", pattern: "Pattern", heat: "Failure-like reports" };
const HEAT = [
  [0.05, "under 5%", "#f5d98a55"],
  [0.15, "5 to 15%", "#fdc37e"],
  [0.3, "15 to 30%", "#fc8d59"],
  [0.5, "30 to 50%", "#d7301f"],
  [Infinity, "over 50%", "#9b0a2e"],
];
const MOST_IN_LEGEND = 200;
const colouring = () => (Object.hasOwn(COLOURINGS, chosen.colouring) ? chosen.colouring : "state");
const heatViews = () =>
  colouring() === "heat"
    ? viewsOf("sleeping_cells")
        .map((view) => view.heat)
        .filter(Boolean)
    : [];
const heatPlaces = (heat) =>
  heat.share.map((share, i) => ({ share, latitude: heat.latitude[i], longitude: heat.longitude[i], side: heat.bin_m }));

let paintRequest = 0;
const map = new MapCanvas(byId("map"), {
  onMove: () => (paintRequest ||= requestAnimationFrame(paintMap)),
  onHover: showTip,
  onPick: (point) => {
    const shape = map.shapeAt(visibleShapes(), point);
    if (shape) choose({ cell: shape.cell.cell_id });
  },
});

const layout = remembered(
  () => [shownCells(), heatViews().length],
  () => {
    const located = shownCells().filter(isLocated);
    const places = located.length ? located : heatViews().flatMap(heatPlaces);
    const plane = projection(places);
    const sectors = located.map((cell) => sectorShape(cell, plane.place(cell)));
    const area = boxAround(
      located.length ? sectors : places.map((bin) => ({ ...plane.place(bin), outer: bin.side })),
      true,
    );
    const tiles = tileShapes(
      shownCells().filter((cell) => !isLocated(cell)),
      area,
    );
    const box = area && tiles.length ? { ...area, bottom: boxAround(tiles).bottom } : (area ?? boxAround(tiles));
    return {
      plane: area && plane,
      box,
      tiles,
      shapes: new Map([...sectors, ...tiles].map((shape) => [shape.cell.cell_id, shape])),
    };
  },
);

/** The shapes by state, cluster or pattern, in the legend's order. */
const classes = remembered(
  () => [layout(), colouring(), ["cluster", "pattern"].includes(colouring()) ? versions.views : cellStates()],
  () => {
    const [by, states] = [colouring(), cellStates()];
    const byLabel = by === "cluster" || by === "pattern";
    const known = byLabel
      ? [...classesOf(by).values(), { key: "unknown", name: "Not known yet", tone: "unjudged" }]
      : Object.entries(STATES).map(([key, name]) => ({ key, name, tone: key }));
    const keyOf = ({ cell }) => {
      if (!byLabel) return states.get(cell.cell_id) ?? "well";
      const label = labelOf(by, cell);
      return label === undefined ? "unknown" : `${cell.region}/${label}`;
    };
    const groups = Map.groupBy(layout().shapes.values(), keyOf);
    return known.filter((one) => groups.has(one.key)).map((one) => ({ ...one, shapes: groups.get(one.key) }));
  },
);

const isolated = () => classes().find((one) => one.key === chosen.only);
const visibleShapes = () => isolated()?.shapes ?? [...layout().shapes.values()];
const isolatedCells = remembered(
  () => [isolated()],
  () => isolated().shapes.map((shape) => shape.cell),
);

/** The cells of all regions that the search names. A whole name wins over parts of names. */
const found = remembered(
  () => [allCells(), byId("find-cell").value],
  () => {
    const wanted = byId("find-cell").value.trim().toLowerCase();
    const having = (test) =>
      [...allCells().values()].filter(
        (cell) => test(cell.cell_id.toLowerCase()) || test(cell.site_id?.toLowerCase() ?? ""),
      );
    const exact = wanted ? having((name) => name === wanted) : [];
    return exact.length || !wanted ? exact : having((name) => name.includes(wanted));
  },
);

/** The page that a search leads to, if it names one cell or one site. */
function foundPage() {
  const sites = distinct(found().map((cell) => cell.site_id));
  if (found().length === 1) return { cell: found()[0].cell_id };
  return sites.length === 1 && sites[0] != null ? { site: sites[0] } : null;
}

function searchResult() {
  const [text, page] = [byId("find-cell").value.trim(), foundPage()];
  if (!found().length) return text && `No cell or site is called “${text}”.`;
  const elsewhere = found().filter((cell) => !inRegion(cell)).length;
  return [
    page?.site ? ["Site ", siteLink(page.site), ": "] : `${counted(found().length, "cell")}: `,
    links(idsOf(found()), cellLink, 9),
    elsewhere > 0 && ` (${number(elsewhere)} outside region ${chosen.region})`,
  ];
}

function markedShapes() {
  const ids = found().length ? idsOf(found()) : (chosenIncident()?.cells ?? []);
  return ids.map((id) => layout().shapes.get(id)).filter(Boolean);
}

function showTip(point) {
  const [tip, shape] = [byId("map-tip"), point && map.shapeAt(visibleShapes(), point)];
  tip.hidden = !shape;
  byId("map").style.cursor = shape ? "pointer" : "";
  if (!shape) return;
  const { cell_id: id, site_id: site } = shape.cell;
  const lines = [
    id,
    site && `Site ${site}`,
    classes().find((one) => one.shapes.includes(shape)).name,
    unjudgedCells().get(id),
  ];
  fill(
    tip,
    lines.map((line) => line && element("div", {}, line)),
  );
  tip.style.left = `${Math.max(0, Math.min(point.x + 14, map.width - tip.offsetWidth))}px`;
  tip.style.top = `${Math.min(point.y + 14, map.height - tip.offsetHeight)}px`;
}

function legend() {
  const entry = ({ key, name, colour, tone: shade, shapes }) => {
    const label = [swatch(colour ?? `var(--${shade})`), `${name} (${number(shapes.length)})`];
    return button(label, () => choose({ only: chosen.only === key ? "" : key }), {
      key,
      "aria-pressed": String(chosen.only === key),
    });
  };
  return [
    heatViews().length > 0 && HEAT.map(([, name, colour]) => inline(swatch(colour), name)),
    classes()
      .filter((one, i) => i < MOST_IN_LEGEND || one === isolated())
      .map(entry),
    classes().length > MOST_IN_LEGEND && inline("Choose a region for the rest."),
  ];
}

const isSample = (view) =>
  sum((view.clusters ?? view.patterns ?? []).map((one) => one.size)) > Object.keys(view.cells ?? {}).length;

function mapNote() {
  const [total, tiles] = [shownCells().length, layout().tiles.length];
  const shares = viewsOf("clusters").filter((view) => view.inside_share != null);
  const inside = shares.map((view) => percent(view.inside_share) + (shares.length > 1 ? ` in ${view.region}` : ""));
  const empty = classes().every((one) => one.key === "unknown");
  const meaning = {
    cluster: empty
      ? "No clusters yet: they need handover counters."
      : `Handovers inside clusters: ${listed(inside, 4)}.`,
    pattern: empty ? "No patterns yet: they need some days of KPIs." : "The Patterns tab describes each pattern.",
    heat: heatViews().length
      ? "The share of recent MDT reports that look like a radio link failure."
      : "No heat map yet: it needs MDT reports with locations.",
  };
  return [
    total ? `${counted(total, "cell")}.` : "No cells are known yet.",
    tiles > 0 &&
      (tiles === total
        ? "No cell has coordinates, so each is a tile."
        : `The tiles are ${counted(tiles, "cell")} without coordinates.`),
    tiles < total &&
      shownCells().some((cell) => cell.ring > 0 && isLocated(cell)) &&
      "The bands of a sector are its carriers.",
    meaning[colouring()],
    viewsOf(`${colouring()}s`).some(isSample) &&
      "A region is too large for all its cells to be coloured, so the counts are of a sample.",
    total > 0 && "Click a cell for its page, or the legend for a list.",
  ]
    .filter(Boolean)
    .join(" ");
}

function drawMap() {
  const choice = ([name, label]) =>
    button(label, () => choose({ colouring: name, only: "" }), { "aria-pressed": String(name === colouring()) });
  fill(byId("colourings"), Object.entries(COLOURINGS).map(choice));
  fill(byId("found"), searchResult());
  fill(byId("legend"), legend());
  fill(byId("map-note"), mapNote());
  fill(byId("map-list"), isolated() && cellTable(`Cells: ${isolated().name}`, isolatedCells()));
  map.onMove();
}
