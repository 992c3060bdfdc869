// The report's data, and the DOM components that the views share.
// Strings enter the DOM only through `append`, so they are never parsed as HTML.

const report = JSON.parse(document.getElementById("data").textContent);
const nodes = report.nodes;
// Nodes outside the selection have no position and no view.
const visibleNodes = Object.values(nodes).filter((node) => node.position);
const getVisibleNodes = (type) => visibleNodes.filter((node) => node.type === type);
const compareByWeight = (a, b) => b.weight - a.weight;

/** Create an element from "tag.class.class", an optional attribute object, and children. */
function createElement(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = ["svg", "path"].includes(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  element.classList.add(...classes);
  const attributes = children[0]?.constructor === Object ? children.shift() : {};
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child));
  return element;
}

const formatCount = (count, noun) =>
  `${count.toLocaleString("en")} ${noun}${count === 1 ? "" : "s"}`;
const capitalizeText = (text) => text[0].toUpperCase() + text.slice(1);
const joinItems = (items, separator = ", ") =>
  items.map((item, index) => [index > 0 && separator, item]);
const isWebUrl = (url) => /^https?:\/\//i.test(url);
const getNodePath = (node) => `${node.type}/${encodeURIComponent(node.id)}`;
const getNodeHash = (node) => `#${getNodePath(node)}`;
const isExternal = (node) => node.external === true; // only the ontology has the concept
// A node has a `qualifier` if its name alone is ambiguous.
const formatName = (node) => (node.qualifier ? `${node.name} (${node.qualifier})` : node.name);
const formatNodeType = (node) =>
  node.type === "lecture"
    ? `Lecture in ${formatName(nodes[node.course])}`
    : capitalizeText(node.type);
const nodesByPath = new Map(visibleNodes.map((node) => [`${node.type}/${node.id}`, node]));
const getNodeById = (type, id) => nodesByPath.get(`${type}/${id}`);

/** Decode percent escapes. Text with a malformed escape is returned unchanged. */
function decodeHashText(text) {
  try {
    return decodeURIComponent(text);
  } catch {
    return text;
  }
}

/** Append the `parameters` that have a value to `path`. */
function buildHash(path, parameters) {
  const query = new URLSearchParams(Object.entries(parameters).filter(([, value]) => value));
  return query.size ? `${path}?${String(query).replaceAll("%2C", ",")}` : path;
}

/** Record a change within the current view, without a new history entry. */
const replaceHash = (hash) => history.replaceState(history.state, "", hash);

function parseRoute() {
  const [, view, argument, query] = /^#?([^/?]*)\/?([^?]*)\??(.*)$/.exec(location.hash);
  const parameters = new URLSearchParams(query);
  return { view: view || "findings", argument: decodeHashText(argument), parameters };
}

function renderLink(node, classes = "") {
  const attributes = { dir: "auto", ...(node.position && { href: getNodeHash(node) }) };
  return createElement(`${node.position ? "a" : "span"}${classes}`, attributes, formatName(node));
}

function formatPosition({ start, page }) {
  if (start == null) return page == null ? "" : `page ${page}`;
  const time = new Date(1000 * start).toISOString().slice(11, 19);
  return time.replace(/^00:0?|^0/, "");
}

/** Render a link to a moment or a page of a lecture; without an http(s) `url`, only the position. */
function renderMomentLink(moment) {
  const position = formatPosition(moment ?? {});
  if (!isWebUrl(moment?.url)) return position && createElement("span.moment", `at ${position}`);
  const text = position ? `${moment.start == null ? "Open" : "Watch from"} ${position}` : "Open";
  const attributes = { href: moment.url, target: "_blank", rel: "noopener noreferrer" };
  return createElement("a.moment", attributes, text);
}

/** Render the name of a concept that only the ontology has as such, with its definition. */
const renderExternalNote = (concept) =>
  isExternal(concept) &&
  createElement(
    "small.external",
    createElement("span.badge", "From the ontology"),
    " ",
    concept.text,
  );

function renderLinkList(nodeKeys, maxCount = 4) {
  const hiddenCount = nodeKeys.length - maxCount;
  const visibleItems = joinItems(
    nodeKeys.slice(0, maxCount).map((nodeKey) => renderLink(nodes[nodeKey])),
  );
  return [visibleItems, hiddenCount > 0 && ` and ${hiddenCount} more`];
}

const renderChips = (nodeKeys) =>
  createElement(
    "div.chips",
    nodeKeys.map((nodeKey) => renderLink(nodes[nodeKey], ".chip")),
  );
const renderNote = (...children) => createElement("p.note", children);
const renderCard = (title, ...children) =>
  createElement("section.card", createElement("h2", title), children);
const renderTruncationNote = (total, visibleCount, qualifier = "") =>
  total > visibleCount && renderNote(`${visibleCount} of the ${total} ${qualifier} are shown.`);
const renderLectureWithCourse = (lecture) => [
  renderLink(lecture),
  createElement("small", formatName(nodes[lecture.course])),
];
const renderMapButton = (node) =>
  createElement("a.button", { href: getMapHash(node) }, "Show on the map");

function renderHeading(kind, title, text, ...actions) {
  const textBlock = createElement(
    "div",
    kind && createElement("p.kind", kind),
    createElement("h1", { tabindex: -1, dir: "auto" }, title),
    text && createElement("p.lead", { dir: "auto" }, text),
  );
  return createElement("div.heading", textBlock, createElement("div.actions", actions));
}

function renderCourseSelect(label, defaultOption, selected, onChange) {
  const courses = getVisibleNodes("course");
  const options = courses.map((course) =>
    createElement("option", course === selected ? { selected: "" } : {}, formatName(course)),
  );
  const handleChange = (event) => onChange(courses[event.target.selectedIndex - 1]);
  const attributes = { "aria-label": label, change: handleChange };
  return (
    courses.length > 1 &&
    createElement("select", attributes, createElement("option", defaultOption), options)
  );
}

function renderTable(titles, rows) {
  const header = createElement(
    "tr",
    titles.map((title) => createElement("th", { scope: "col" }, title)),
  );
  const body = rows.map((cells) =>
    createElement(
      "tr",
      cells.map((cell) => createElement("td", [cell])),
    ),
  );
  return createElement("table", createElement("thead", header), createElement("tbody", body));
}
