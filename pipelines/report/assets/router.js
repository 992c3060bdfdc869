// Hash-based routing: `#view/argument?parameters`. Filters and the map's viewport are parameters.
// The scroll position and the open <details> are in `history.state`, so Back and reload keep them.

const NODE_VIEWS = {
  concept: renderConceptView,
  course: renderCourseView,
  lecture: renderLectureView,
};
const INDEX_VIEWS = {
  findings: renderFindingsView,
  map: (parameters) => renderMapView(undefined, parameters),
  concept: renderConceptIndex,
  course: renderCourseIndex,
  lecture: renderCourseIndex,
};
const SAVE_DELAY = 150; // milliseconds; browsers limit the rate of `history.replaceState`
const getDetailsElements = () => [...document.querySelectorAll("main details")];
let saveTimer;

function renderNotFoundView() {
  const address = decodeHashText(location.hash);
  const description = `This report has nothing at ${address}. It may have been renamed or removed, or belong to a course that the report omits. Search for it by name.`;
  const link = createElement("a.button", { href: "#findings" }, "Show the findings");
  return renderHeading("", "Not found", description, link);
}

function resolveView() {
  const { view, argument, parameters } = parseRoute();
  if (extensionViews.has(view)) return [view, extensionViews.get(view)(argument, parameters)];
  if (parameters.has("course") && !getNodeById("course", parameters.get("course")))
    return ["", renderNotFoundView()];
  if (!argument && Object.hasOwn(INDEX_VIEWS, view)) return [view, INDEX_VIEWS[view](parameters)];
  const node = nodesByPath.get(view === "map" ? argument : `${view}/${argument}`);
  if (!node) return ["", renderNotFoundView()];
  return [view, (view === "map" ? renderMapView : NODE_VIEWS[view])(node, parameters)];
}

function saveViewState() {
  clearTimeout(saveTimer);
  const openDetails = getDetailsElements().map((details) => details.open);
  history.replaceState({ ...history.state, scrollY, openDetails }, "");
}

function renderRoute() {
  clearTimeout(saveTimer);
  disposeView();
  const state = history.state;
  const [name, children] = resolveView();
  document.getElementById("view").replaceChildren(createElement("div", children));
  document.title = `${document.querySelector("h1").textContent} · Curriculum report`;
  for (const tab of document.querySelectorAll("nav a")) {
    tab.ariaCurrent = tab.dataset.views.split(" ").includes(name) ? "page" : null;
  }
  getDetailsElements().forEach((details, index) => {
    details.open = state?.openDetails?.[index] ?? details.open;
  });
  scrollTo(0, state?.scrollY ?? 0);
}

/** Render the current view again, with its scroll position and open details. */
function refreshView() {
  saveViewState();
  renderRoute();
}

function navigateTo(hash) {
  saveViewState();
  location.hash = hash;
}

function scheduleStateSave() {
  clearTimeout(saveTimer);
  saveTimer = setTimeout(saveViewState, SAVE_DELAY);
}

history.scrollRestoration = "manual";
addEventListener("scroll", scheduleStateSave);
addEventListener("toggle", scheduleStateSave, true);
addEventListener("click", (event) => event.target.closest("a[href]") && saveViewState(), true);
addEventListener("popstate", () => clearTimeout(saveTimer));
addEventListener("hashchange", () => {
  renderRoute();
  document.querySelector("h1").focus({ preventScroll: true });
});
document.getElementById("counts").textContent = Object.entries(report.counts)
  .filter(([, count]) => count)
  .map(([type, count]) => formatCount(count, type))
  .join(" · ");
document.getElementById("origin").textContent =
  `Made by mooc-kg ${report.version}. This ${report.served ? "page" : "file works offline, and"} holds no learner's data.`;
renderRoute();
