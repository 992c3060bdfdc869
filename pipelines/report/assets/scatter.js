// The map's scatter plot: viewport, labels and hit testing. Plotly only draws the markers.

const CLUSTER_COLORS =
  "#3b6fd4 #e08a1e #1f9e89 #d1495b #8659c9 #6a9a23 #cf5fb0 #2aa3cf #9c6b43 #5d6b82".split(" ");
const SYMBOLS = { concept: "circle", lecture: "square-open", course: "diamond" };
const FULL_VIEWPORT = { x: 0.5, y: 0.48, radius: 0.57 };
const [MIN_RADIUS, MAX_RADIUS] = [0.002, 2];
const MAX_LABELS = 60;
const REDRAW_DELAY = 120; // milliseconds; until then, a CSS transform moves the drawn markers
const HIT_RADII = { mouse: 12, touch: 24 }; // pixels
const LABELLED_HIT_BONUS = 5; // pixels by which a labelled point is preferred to a nearer one

const canvasContext = document.createElement("canvas").getContext("2d");
canvasContext.font = `500 12px ${getComputedStyle(document.body).fontFamily}`;
const measureTextWidth = (text) => canvasContext.measureText(text).width;
const clampValue = (value, low, high) => Math.min(high, Math.max(low, value));
const isInViewport = ({ position }, { x, y, radius }) =>
  Math.max(Math.abs(position[0] - x), Math.abs(position[1] - y)) < 0.95 * radius;

class ScatterMap {
  #plot = createElement("div.plot");
  #labels = createElement("div.labels");
  #groups = Object.keys(SYMBOLS).map(getVisibleNodes);
  #nodesByLabel = new Map();
  #size = { width: 0, height: 0 };
  #drawnViewport = null;
  #redrawTimer;
  element = createElement("div.scatter", { "aria-hidden": true }, this.#plot, this.#labels);

  /** `onViewportChange` is called when the viewport has settled. */
  constructor({ viewport, selected, course, onSelect, onViewportChange }) {
    Object.assign(this, { viewport, selected, onViewportChange });
    this.highlightCourse(course);
    this.#drawMarkers();
    observeSize(this.element, () => this.#drawLabels());
    observeGestures(this.element, {
      onMove: (from, to, scale) => this.#transformViewport(from, to, scale),
      onEnd: onViewportChange,
      onTap: (point, event) => onSelect(this.#findTarget(point, event)),
      onHover: (point, event) => {
        const node = this.#findTarget(point, event);
        this.element.style.cursor = node ? "pointer" : "";
        if (node) showTooltip(formatName(node), formatNodeType(node), event);
        else hideTooltip();
      },
    });
    this.element.addEventListener("pointerleave", hideTooltip);
    disposers.push(() => clearTimeout(this.#redrawTimer));
  }

  /** Dim all but the lectures and main concepts of `course`. Dimmed points cannot be selected. */
  highlightCourse(course) {
    const lectures = course?.lectures.map((nodeKey) => nodes[nodeKey]) ?? [];
    const concepts = lectures.flatMap((lecture) => lecture.concepts.map((key) => nodes[key]));
    const members = new Set(course ? [course, ...lectures, ...concepts] : visibleNodes);
    this.selectable = new Set([...members].filter((node) => node.position).sort(compareByWeight));
    if (this.#drawnViewport) Plotly.restyle(this.#plot, { "marker.opacity": this.#getOpacities() });
    this.#drawLabels();
  }

  selectNode(node) {
    this.selected = node;
    this.#drawLabels();
  }

  setViewport({ x, y, radius }) {
    this.viewport = { x: clampValue(x, 0, 1), y: clampValue(y, 0, 1), radius };
    hideTooltip();
    this.#drawLabels();
    clearTimeout(this.#redrawTimer);
    this.#redrawTimer = setTimeout(() => this.#redrawMarkers(), REDRAW_DELAY);
    if (!this.#drawnViewport) return;
    const [drawn, { width, height }] = [this.#drawnViewport, this.#size];
    const center = this.#projectPosition([drawn.x, drawn.y]);
    const offset = `${center.x - width / 2}px, ${center.y - height / 2}px`;
    this.#plot.style.transform = `translate(${offset}) scale(${drawn.radius / radius})`;
  }

  /** Pan by `right` and `down`, as fractions of the size, and magnify by `scale`. */
  moveViewport(right, down, scale = 1) {
    const { width, height } = this.#size;
    const from = { x: width * (0.5 + right), y: height * (0.5 + down) };
    this.#transformViewport(from, { x: width / 2, y: height / 2 }, scale);
  }

  findCentralNode() {
    return this.#findNearest({ x: this.#size.width / 2, y: this.#size.height / 2 }, Infinity, 0);
  }

  #transformViewport(from, to, scale) {
    const [{ x, y, radius: previous }, { width, height }] = [this.viewport, this.#size];
    if (!width) return;
    const radius = clampValue(previous / scale, MIN_RADIUS, MAX_RADIUS);
    this.setViewport({
      x: x + previous * ((2 * from.x) / width - 1) - radius * ((2 * to.x) / width - 1),
      y: y - previous * ((2 * from.y) / height - 1) + radius * ((2 * to.y) / height - 1),
      radius,
    });
  }

  #projectPosition(position) {
    const [{ x, y, radius }, { width, height }] = [this.viewport, this.#size];
    return {
      x: (width / 2) * (1 + (position[0] - x) / radius),
      y: (height / 2) * (1 - (position[1] - y) / radius),
    };
  }

  #findTarget(point, { target, pointerType }) {
    const hitRadius = HIT_RADII[pointerType] ?? HIT_RADII.mouse;
    return (
      this.#nodesByLabel.get(target) ?? this.#findNearest(point, hitRadius, LABELLED_HIT_BONUS)
    );
  }

  #findNearest(point, maxDistance, labelBonus) {
    const labelled = new Set(this.#nodesByLabel.values());
    let nearest;
    for (const node of labelled.union(this.selectable)) {
      const distance =
        computeDistance(point, this.#projectPosition(node.position)) -
        labelBonus * labelled.has(node);
      if (distance < maxDistance) [nearest, maxDistance] = [node, distance];
    }
    return nearest;
  }

  /** Label the selected node, its neighbours, and the most taught nodes that fit. */
  #drawLabels() {
    const { clientWidth: width, clientHeight: height } = this.element;
    const neighbors = (this.selected?.similar ?? []).map((nodeKey) => nodes[nodeKey]);
    const boxes = [];
    this.#size = { width, height };
    this.#nodesByLabel = new Map();
    for (const node of new Set([this.selected, ...neighbors, ...this.selectable])) {
      const isSelected = node === this.selected;
      if (!node || !(isSelected || this.selectable.has(node))) continue;
      const { x, y } = this.#projectPosition(node.position);
      if (!isSelected && (x < 0 || x > width || y < 24 || y > height - 48)) continue;
      // A box holds a label and its point, so that no label covers a labelled point.
      node.labelWidth ??= measureTextWidth(formatName(node));
      const halfWidth = Math.min(isSelected ? 120 : 85, node.labelWidth / 2) + (isSelected ? 9 : 4);
      const box = { x, halfWidth, top: y - (isSelected ? 32 : 22), bottom: y + 5 };
      const isOverlapping = (other) =>
        Math.abs(other.x - x) < other.halfWidth + halfWidth &&
        other.top < box.bottom &&
        box.top < other.bottom;
      if (!isSelected && (x < halfWidth || x > width - halfWidth || boxes.some(isOverlapping)))
        continue;
      const label = createElement("bdi", formatName(node));
      const style = `left: ${x}px; top: ${y}px`;
      createElement(isSelected ? "span.selected" : "span", { style }, label);
      this.#nodesByLabel.set(label, node);
      if (boxes.push(box) >= MAX_LABELS) break;
    }
    this.#labels.replaceChildren(...[...this.#nodesByLabel.keys()].map((bdi) => bdi.parentNode));
  }

  #getOpacities() {
    return this.#groups.map((group) => group.map((n) => (this.selectable.has(n) ? 0.7 : 0.06)));
  }

  #getAxes() {
    const { x, y, radius } = this.viewport;
    const getAxis = (center) => ({ range: [center - radius, center + radius], visible: false });
    return { xaxis: getAxis(x), yaxis: getAxis(y) };
  }

  async #drawMarkers() {
    if (!(await loadPlotly(this.#plot))) return;
    const scale = clampValue(20 / Math.sqrt(visibleNodes.length) + 0.6, 1, 2);
    const opacities = this.#getOpacities();
    const traces = this.#groups.map((group, typeIndex) => ({
      x: group.map((node) => node.position[0]),
      y: group.map((node) => node.position[1]),
      marker: {
        symbol: Object.values(SYMBOLS)[typeIndex],
        size: [5.5, 4.5, 9][typeIndex] * scale,
        color: group.map((node) => CLUSTER_COLORS[node.cluster]),
        opacity: opacities[typeIndex],
        line: { width: typeIndex ? 1 : 0, color: "#1c2433" },
      },
    }));
    this.#drawnViewport = this.viewport;
    await drawChart(this.#plot, traces, this.#getAxes(), { staticPlot: true });
  }

  #redrawMarkers() {
    this.onViewportChange();
    if (!this.#drawnViewport) return;
    const { xaxis, yaxis } = this.#getAxes();
    this.#drawnViewport = this.viewport;
    this.#plot.style.transform = "";
    Plotly.relayout(this.#plot, { "xaxis.range": xaxis.range, "yaxis.range": yaxis.range });
  }
}
