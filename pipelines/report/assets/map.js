// The map view: a 2-D layout of the embeddings. Its state is `#map/type/id?course=id&view=x,y,radius`.

const SELECTION_RADIUS = 0.12;
const MIN_NODES_TO_ZOOM = 500;
const MAP_KEY_HELP =
  "Arrow keys move, with Shift in small steps. Plus and minus zoom. Enter selects the point nearest the centre, N and P the next and the previous point, and Escape none.";
const MAP_MOVES = {
  ArrowLeft: [-0.2, 0],
  ArrowRight: [0.2, 0],
  ArrowUp: [0, -0.2],
  ArrowDown: [0, 0.2],
  "+": [0, 0, 1 / 0.6],
  "=": [0, 0, 1 / 0.6],
  "-": [0, 0, 0.6],
};

const formatViewport = ({ x, y, radius }) => [x, y, radius].map((v) => +v.toFixed(5)).join();

function parseViewport(text) {
  const [x, y, radius] = (text ?? "").split(",").map(Number);
  const isValid = Number.isFinite(x + y) && radius >= MIN_RADIUS && radius <= MAX_RADIUS;
  return isValid ? { x: clampValue(x, 0, 1), y: clampValue(y, 0, 1), radius } : undefined;
}

/** Return the hash that selects `node`. On the map, it keeps the highlighted course and the zoom. */
function getMapHash(node) {
  const route = parseRoute();
  const { course, view } = route.view === "map" ? Object.fromEntries(route.parameters) : {};
  const viewport = parseViewport(view);
  if (viewport && !isInViewport(node, viewport)) [viewport.x, viewport.y] = node.position;
  return buildHash(`#map/${getNodePath(node)}`, {
    course: node.type === "course" ? node.id : course,
    view: viewport && formatViewport(viewport),
  });
}

function getInitialViewport(selected) {
  if (!selected || selected.type === "course" || visibleNodes.length <= MIN_NODES_TO_ZOOM)
    return FULL_VIEWPORT;
  return { x: selected.position[0], y: selected.position[1], radius: SELECTION_RADIUS };
}

function renderMapView(selected, parameters) {
  let course = getNodeById("course", parameters.get("course"));
  const panel = createElement("aside.card", { "aria-live": "polite" });
  const scatter = new ScatterMap({
    viewport: parseViewport(parameters.get("view")) ?? getInitialViewport(selected),
    selected,
    course,
    onSelect: (node) => node && selectNode(node),
    onViewportChange: saveRoute,
  });

  function saveRoute() {
    const path = scatter.selected ? `#map/${getNodePath(scatter.selected)}` : "#map";
    replaceHash(buildHash(path, { course: course?.id, view: formatViewport(scatter.viewport) }));
  }
  function renderPanel() {
    const node = scatter.selected;
    panel.replaceChildren(
      ...(node ? renderNodePanel(node) : renderClusterPanel(scatter.selectable)),
    );
  }
  /** In a narrow window the panel is below the map: scroll so that both show. */
  function revealPanel() {
    if (scatter.selected && panel.offsetTop > map.offsetTop) map.scrollIntoView();
  }
  function selectNode(node) {
    scatter.selectNode(node);
    saveRoute();
    renderPanel();
    revealPanel();
  }
  function selectAdjacentNode(step) {
    const candidates = [...scatter.selectable].filter((n) => isInViewport(n, scatter.viewport));
    const index = candidates.indexOf(scatter.selected);
    selectNode(candidates.at((index < 0 ? Math.min(step, 0) : index + step) % candidates.length));
  }
  function highlightCourse(value) {
    scatter.highlightCourse((course = value));
    saveRoute();
    renderPanel();
  }

  const commands = {
    enter: () => selectNode(scatter.findCentralNode()),
    escape: () => selectNode(undefined),
    n: () => selectAdjacentNode(1),
    p: () => selectAdjacentNode(-1),
  };
  function handleKeydown(event) {
    const command = event.target === map && commands[event.key.toLowerCase()];
    const move = MAP_MOVES[event.key];
    if (!(command || move) || event.ctrlKey || event.metaKey || event.altKey) return;
    event.preventDefault();
    if (command) return command();
    const step = event.shiftKey ? 0.1 : 1;
    scatter.moveViewport(move[0] * step, move[1] * step, move[2]);
    if (!event.repeat) saveRoute();
  }
  const renderButton = (text, label, action) =>
    createElement("button", { "aria-label": label, click: () => (action(), saveRoute()) }, text);
  const map = createElement(
    "div.map",
    {
      tabindex: 0,
      role: "application",
      "aria-label": `Map. ${MAP_KEY_HELP}`,
      keydown: handleKeydown,
    },
    scatter.element,
    createElement("p.key-help", { "aria-hidden": true }, MAP_KEY_HELP),
    createElement(
      "div.zoom",
      renderButton("+", "Zoom in", () => scatter.moveViewport(...MAP_MOVES["+"])),
      renderButton("−", "Zoom out", () => scatter.moveViewport(...MAP_MOVES["-"])),
      renderButton("Fit", "Fit the whole map", () => scatter.setViewport(FULL_VIEWPORT)),
    ),
    createElement(
      "p.legend",
      Object.entries({ concept: "●", lecture: "□", course: "◆" }).map(
        ([type, symbol]) =>
          getVisibleNodes(type).length && createElement("span", `${symbol} ${type}`),
      ),
    ),
  );
  renderPanel();
  if (!history.state) requestAnimationFrame(revealPanel);
  const description = "Points that lie close have similar embeddings. Long distances mean little.";
  const label = "Highlight a course";
  return [
    renderHeading(
      "",
      "Map",
      description,
      renderCourseSelect(label, label, course, highlightCourse),
    ),
    createElement("div.with-sidebar", map, panel),
  ];
}

/** Render a link to the point of `node`. Its hash is updated on use, as the viewport changes. */
function renderMapLink(node) {
  const click = (event) => (event.currentTarget.href = getMapHash(node));
  return createElement("a", { href: getMapHash(node), dir: "auto", click }, formatName(node));
}

function renderNodePanel(node) {
  const neighbors = (node.similar ?? []).map((nodeKey) => nodes[nodeKey]);
  const renderEntry = (other) =>
    createElement(
      "li",
      other.position ? renderMapLink(other) : formatName(other),
      other.course && createElement("small", nodes[other.course].name),
    );
  return [
    createElement("p.kind", formatNodeType(node)),
    createElement("h2", { dir: "auto" }, formatName(node)),
    createElement("a.button.primary", { href: getNodeHash(node) }, `Open this ${node.type}`),
    createElement("p", { dir: "auto" }, node.text),
    ...(neighbors.length
      ? [createElement("h3", "Most similar"), createElement("ul.rows", neighbors.map(renderEntry))]
      : []),
  ];
}

function renderClusterPanel(ranked) {
  const entries = CLUSTER_COLORS.map((color, cluster) => {
    const topNodes = [...ranked].filter((node) => node.cluster === cluster).slice(0, 3);
    const swatch = createElement("span.swatch", { style: `background: ${color}` });
    return (
      topNodes.length &&
      createElement("li", swatch, createElement("span", joinItems(topNodes.map(renderMapLink))))
    );
  });
  return [
    createElement("h2", "Regions"),
    renderNote("Search for a point, or choose one."),
    createElement("ul.rows.clusters", entries),
  ];
}
