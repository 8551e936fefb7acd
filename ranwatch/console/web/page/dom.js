// Building the document. Operators' text reaches it only through `element`, and so stays text.
// Each redraw builds its nodes anew, and `fill` carries over only the differences. The nodes on the screen
// stay, and with them the keyboard's focus, typed text and scroll positions.

const SVG_TAGS = new Set(["svg", "g", "path", "line", "rect", "circle", "text"]);
const isShown = (child) => child != null && child !== false && child !== "";

/** Attributes named `on…` are handlers. A `key` ties a node to its like in the next redraw. */
function element(tag, attributes, ...children) {
  const made = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  made.own = {};
  for (const [name, value] of Object.entries(attributes)) {
    if (name === "key" || name.startsWith("on")) made[name] = made.own[name] = value;
    else if (value != null && value !== false) made.setAttribute(name, value === true ? "" : value);
  }
  for (const child of children.flat(Infinity)) if (isShown(child)) made.append(child);
  return made;
}

function fill(container, ...children) {
  const focused = container.contains(document.activeElement) ? document.activeElement : null;
  const pane = focused?.closest("[tabindex='-1']:not(h2)");
  patchChildren(container, [...element("div", {}, children).childNodes]);
  if (focused && document.activeElement !== focused)
    (focused.isConnected ? focused : pane)?.focus({ preventScroll: true });
}

function patchChildren(parent, wanted) {
  const likeness = (node) => `${node.nodeName}/${node.key ?? ""}`;
  const spare = Map.groupBy(parent.childNodes, likeness);
  const kept = wanted.map((node) => patch(spare.get(likeness(node))?.shift(), node));
  for (const nodes of spare.values()) nodes.forEach((node) => node.remove());
  let next = parent.firstChild;
  for (const node of kept) {
    if (node === next) next = next.nextSibling;
    else parent.insertBefore(node, next);
  }
}

function patch(old, fresh) {
  if (!old) return fresh;
  if (old instanceof Text) {
    if (old.data !== fresh.data) old.data = fresh.data;
    return old;
  }
  for (const name of old.getAttributeNames()) if (!fresh.hasAttribute(name)) old.removeAttribute(name);
  for (const { name, value } of fresh.attributes) if (old.getAttribute(name) !== value) old.setAttribute(name, value);
  for (const name of Object.keys(old.own ?? {})) old[name] = null;
  Object.assign(old, fresh.own, { own: fresh.own });
  const selected = fresh instanceof HTMLSelectElement && fresh.onchange ? fresh.value : null;
  patchChildren(old, [...fresh.childNodes]);
  if (selected !== null && old.value !== selected) old.value = selected;
  return old;
}

const paragraph = (...text) => element("p", {}, text);
const inline = (...text) => element("span", {}, text);
const strong = (...text) => element("strong", {}, text);
const controls = (...children) => element("div", { class: "controls" }, children);
const note = (...text) => element("p", { class: "note" }, text);
const subtitle = (...text) => element("h2", {}, text);
const heading = (...text) => element("h3", {}, text);
/** The page moves the focus to a title when the reader opens what it names. */
const title = (...text) => element("h2", { tabindex: -1 }, text);
const field = (label, control) => element("label", { key: label }, inline(label), control);
const button = (label, onclick, attributes = {}) =>
  element("button", { type: "button", onclick, ...attributes }, label);
/** Its key keeps a redraw from turning the link under the pointer into another. */
const link = (changes, ...text) => element("a", { key: JSON.stringify(changes), href: linkTo(changes) }, text);
const cellLink = (cell) => link({ cell }, cell);
const siteLink = (site) => link({ site }, site);
const badge = (text, tone = text) => element("span", { class: `badge ${tone}` }, text);
const swatch = (colour) => element("span", { class: "swatch", style: `background: ${colour}` });

/** The first few names as links, with commas between. */
function links(names, linkOf, most) {
  const shown = names.slice(0, most).map((name, i) => [i > 0 && ", ", linkOf(name)]);
  return [shown, names.length > most && ` and ${number(names.length - most)} more`];
}

/** `options` are pairs of a value and its label. */
function picker(options, current, onPick) {
  const option = ([value, label]) => element("option", { value, key: value, selected: value === current }, label);
  return element("select", onPick ? { onchange: ({ target }) => onPick(target.value) } : {}, options.map(option));
}

/** A picker that sets one of the reader's choices. */
function choiceField(label, name, options, current) {
  const onPick = (value) => choose({ [name]: value });
  return field(label, picker(options, current, onPick));
}

const inputField = (label, attributes) => field(label, element("input", { autocomplete: "off", ...attributes }));

/** Pairs of a name and its value. Pairs without a value are left out. */
function facts(pairs) {
  const entry = ([name, value]) => [element("dt", {}, name), element("dd", {}, value)];
  const entries = pairs.filter(([, value]) => isShown(value)).map(entry);
  return entries.length > 0 && element("dl", {}, entries);
}

const unfolded = new Map();

/** A section that the reader can open. `content` is called only while it is open. */
function folded(key, summary, content, openAtFirst = false) {
  const open = unfolded.get(key) ?? openAtFirst;
  const onclick = (event) => {
    event.preventDefault();
    unfolded.set(key, !open);
    redraw();
  };
  const body = open && element("div", { class: "nested" }, content());
  return element("details", { key, open }, element("summary", { onclick }, summary), body);
}
