// Extension points for the scripts that a served page adds. They run before the first render.

const extensionViews = new Map();
const actionRenderers = { concept: [], lecture: [], evidence: [] };
const searchProviders = [];

/**
 * Add the view `#name`, with a navigation entry if `title` is given. `render` returns children that
 * include `renderHeading(...)`. It receives the text after `#name/` and the `URLSearchParams`.
 */
function registerView(name, { title, render }) {
  extensionViews.set(name, render);
  const tab = title && createElement("a", { href: `#${name}`, "data-views": name }, title);
  if (tab) document.querySelector("nav").append(tab);
}

/** `render` receives a "concept", a "lecture", or the "evidence" prerequisite, concept and score. */
const registerActions = (target, render) => actionRenderers[target].push(render);
const renderActions = (target, ...subjects) =>
  actionRenderers[target].map((render) => render(...subjects));

/** `provider(query, abortSignal)` resolves to `{ title, detail, href }` records, listed last. */
const registerSearchProvider = (provider) => searchProviders.push(provider);
