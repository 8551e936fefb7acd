// The map's canvas: shapes in metres east and north, a view that pans and zooms, and what lies under a point.

const METRES_PER_DEGREE = 111195;
const HALF_BEAM = (42 * Math.PI) / 180;
const isLocated = (cell) => cell.latitude != null && cell.longitude != null;
const quantile = (sorted, share) => sorted[Math.round(share * (sorted.length - 1))];

/** A plane around the middle of these places. */
function projection(places) {
  const [latitude, longitude] = ["latitude", "longitude"].map(
    (name) => quantile(Float64Array.from(places, (one) => one[name]).sort(), 0.5) ?? 0,
  );
  const eastM = METRES_PER_DEGREE * Math.cos((latitude * Math.PI) / 180);
  return {
    place: (one) => ({
      x: (((one.longitude - longitude + 540) % 360) - 180) * eastM,
      y: (one.latitude - latitude) * METRES_PER_DEGREE,
    }),
    degrees: (x, y) => [longitude + x / eastM, latitude + y / METRES_PER_DEGREE],
  };
}

/** A band of a sector, or of a circle if the cell has no azimuth. Its `middle` is where its label goes. */
function sectorShape(cell, { x, y }) {
  const round = cell.azimuth == null;
  const radius = (ring) => (cell.radius_m / (round ? 2 : 1)) * Math.sqrt(ring / cell.rings);
  const bearing = ((cell.azimuth ?? 0) * Math.PI) / 180;
  const reach = round && !cell.ring ? 0 : radius(cell.ring + 0.4);
  const middle = { x: x + reach * Math.sin(bearing), y: y + reach * Math.cos(bearing) };
  const half = round ? Math.PI : HALF_BEAM;
  return { cell, x, y, middle, bearing, half, inner: radius(cell.ring), outer: radius(cell.ring + 1) };
}

/** Cells without coordinates, as rows of tiles under the box `above`. */
function tileShapes(cells, above) {
  const width = above ? Math.max(above.right - above.left, 1) : 1000;
  const columns = Math.max(above ? 12 : 1, Math.ceil(Math.sqrt(cells.length * (above ? 4 : 1.4))));
  const side = width / columns;
  return cells
    .toSorted((a, b) => naturally(a.cell_id, b.cell_id))
    .map((cell, i) => {
      const middle = {
        x: (above?.left ?? 0) + ((i % columns) + 0.5) * side,
        y: (above?.bottom ?? 0) - (Math.floor(i / columns) + 1) * side,
      };
      return { cell, ...middle, middle, outer: 0.46 * side, tile: true };
    });
}

/** The box around some shapes. With `trim`, without the stray coordinates that most inventories hold. */
function boxAround(shapes, trim = false) {
  const extent = (axis) => {
    const sorted = Float64Array.from(shapes, (shape) => shape[axis]).sort();
    const [low, high] = [quantile(sorted, 0.02), quantile(sorted, 0.98)];
    const near = trim
      ? shapes.filter((shape) => shape[axis] >= 2 * low - high && shape[axis] <= 2 * high - low)
      : shapes;
    return [
      smallest(near.map((shape) => shape[axis] - shape.outer)),
      largest(near.map((shape) => shape[axis] + shape.outer)),
    ];
  };
  const [[left, right], [bottom, top]] = [extent("x"), extent("y")];
  return shapes.length ? { left, right, bottom, top } : null;
}

function contains(shape, { x, y }) {
  const [dx, dy] = [x - shape.x, y - shape.y];
  if (Math.abs(dx) > shape.outer || Math.abs(dy) > shape.outer) return false;
  const [distance, turn] = [Math.hypot(dx, dy), Math.atan2(dx, dy) - shape.bearing];
  return shape.tile || (distance >= shape.inner && distance <= shape.outer && Math.cos(turn) >= Math.cos(shape.half));
}

/** A canvas that the reader moves with the mouse, fingers or keys. It calls `onMove` to be painted again. */
class MapCanvas {
  centre = { x: 0, y: 0 };
  pixelsPerM = 1;
  /** False while the view follows the whole network, true once the reader or a choice has moved it. */
  moved = false;
  #pointers = new Map();
  #draggedPx = 0;

  constructor(canvas, { onMove, onHover, onPick }) {
    Object.assign(this, { canvas, onMove, pen: canvas.getContext("2d") });
    const at = (event) => ({ x: event.offsetX, y: event.offsetY });
    canvas.onpointerdown = (event) => {
      if (!this.#pointers.size) this.#draggedPx = 0;
      this.#pointers.set(event.pointerId, at(event));
      canvas.setPointerCapture(event.pointerId);
    };
    canvas.onpointermove = (event) =>
      this.#pointers.has(event.pointerId) ? this.#drag(event.pointerId, at(event)) : onHover(at(event));
    canvas.onpointerup = canvas.onpointercancel = (event) => this.#pointers.delete(event.pointerId);
    canvas.onpointerleave = () => onHover(null);
    canvas.onclick = (event) => void (this.#draggedPx < 6 && onPick(at(event)));
    canvas.onwheel = (event) => {
      event.preventDefault();
      this.zoom(Math.exp(-event.deltaY / (event.deltaMode ? 15 : 400)), at(event));
    };
    canvas.onkeydown = (event) => {
      const step = { ArrowLeft: [60, 0], ArrowRight: [-60, 0], ArrowUp: [0, 60], ArrowDown: [0, -60] }[event.key];
      const factor = { "+": 1.5, "=": 1.5, "-": 1 / 1.5 }[event.key];
      if (event.ctrlKey || event.metaKey || event.altKey || !(step || factor)) return;
      event.preventDefault();
      step ? this.pan(...step) : this.zoom(factor);
    };
    new ResizeObserver(onMove).observe(canvas);
  }

  /** Takes the canvas's size on the screen, and empties it. */
  clear() {
    const { canvas } = this;
    [this.width, this.height] = [canvas.clientWidth, canvas.clientHeight];
    [canvas.width, canvas.height] = [this.width * devicePixelRatio, this.height * devicePixelRatio];
    this.pen.scale(devicePixelRatio, devicePixelRatio);
  }

  toScreen({ x, y }) {
    return {
      x: this.width / 2 + (x - this.centre.x) * this.pixelsPerM,
      y: this.height / 2 - (y - this.centre.y) * this.pixelsPerM,
    };
  }

  toWorld({ x, y }) {
    return {
      x: this.centre.x + (x - this.width / 2) / this.pixelsPerM,
      y: this.centre.y - (y - this.height / 2) / this.pixelsPerM,
    };
  }

  /** Whether a shape is on the canvas. A negative margin takes in shapes that are partly on it. */
  shows(shape, marginPx) {
    const { x, y } = this.toScreen(shape.middle);
    return x >= marginPx && y >= marginPx && x <= this.width - marginPx && y <= this.height - marginPx;
  }

  fit({ left, right, bottom, top }, marginM = 0) {
    this.centre = { x: (left + right) / 2, y: (bottom + top) / 2 };
    this.pixelsPerM =
      0.88 * Math.min(this.width / (right - left + 2 * marginM), this.height / (top - bottom + 2 * marginM));
  }

  pan(rightPx, downPx) {
    this.centre = { x: this.centre.x - rightPx / this.pixelsPerM, y: this.centre.y + downPx / this.pixelsPerM };
    this.moved = true;
    this.onMove();
  }

  zoom(factor, around = { x: this.width / 2, y: this.height / 2 }) {
    const place = this.toWorld(around);
    this.pixelsPerM = Math.min(50, Math.max(1e-5, this.pixelsPerM * factor));
    const now = this.toScreen(place);
    this.pan(around.x - now.x, around.y - now.y);
  }

  /** The shape under a point of the screen. Small shapes can be missed by a few pixels. */
  shapeAt(shapes, point) {
    const place = this.toWorld(point);
    const awayPx = ({ middle }) => Math.hypot(middle.x - place.x, middle.y - place.y) * this.pixelsPerM;
    const inside = shapes.filter((shape) => contains(shape, place));
    return (inside.length ? inside : shapes.filter((shape) => awayPx(shape) < 10)).sort(
      (a, b) => awayPx(a) - awayPx(b),
    )[0];
  }

  /** Paints a shape in the pen's present colours. One of a few pixels becomes a dot, which is far quicker. */
  paint(shape, { fill }) {
    const [{ pen }, outer] = [this, shape.outer * this.pixelsPerM];
    if (!this.shows(shape, -2 * outer - 2)) return;
    const { x, y } = this.toScreen(outer < 3 ? shape.middle : shape);
    if (outer < 3) return void (fill && pen.fillRect(x - 1, y - 1, 2, 2));
    pen.beginPath();
    if (shape.tile) pen.rect(x - outer, y - outer, 2 * outer, 2 * outer);
    else {
      const [from, until] = [shape.bearing - shape.half - Math.PI / 2, shape.bearing + shape.half - Math.PI / 2];
      pen.arc(x, y, outer, from, until);
      if (shape.inner || shape.half < Math.PI) pen.arc(x, y, shape.inner * this.pixelsPerM, until, from, true);
      pen.closePath();
    }
    if (fill) pen.fill();
    if (outer >= 6) pen.stroke();
  }

  #drag(id, now) {
    const before = this.#pointers.get(id);
    const other = [...this.#pointers].find(([key]) => key !== id)?.[1];
    const apart = (a, b) => Math.hypot(a.x - b.x, a.y - b.y);
    this.#pointers.set(id, now);
    this.#draggedPx += apart(now, before);
    if (other) this.zoom(apart(now, other) / (apart(before, other) || 1), other);
    else if (this.#draggedPx >= 6) this.pan(now.x - before.x, now.y - before.y);
  }
}
