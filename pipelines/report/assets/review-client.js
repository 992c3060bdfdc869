// What every served report has: the token, requests to the server, and passage search.

const SERVER_TOKEN_KEY = "kg-token";
const SERVER_TIMEOUT = 30_000; // milliseconds
const MAX_PASSAGE_RESULTS = 5;
const MAX_PASSAGE_PREVIEW = 160; // characters

/** Move a `#token=` fragment to session storage, so that it stays out of history and bookmarks. */
function storeFragmentToken() {
  const token = /^#token=(.+)/.exec(location.hash)?.[1];
  if (!token) return;
  sessionStorage.setItem(SERVER_TOKEN_KEY, decodeHashText(token));
  history.replaceState(null, "", report.review ? "#review" : "#findings");
}
storeFragmentToken();
addEventListener("hashchange", storeFragmentToken); // registered before the router's listener

/** Resolve to the response's JSON. An error has its `headers` and `status`, or the status 0. */
async function requestServer(path, { method, body, headers, signal } = {}) {
  const token = sessionStorage.getItem(SERVER_TOKEN_KEY);
  let response, text;
  try {
    response = await fetch(path, {
      method,
      body: body && JSON.stringify(body),
      headers: {
        ...headers,
        ...(body && { "Content-Type": "application/json" }),
        ...(token && { Authorization: `Bearer ${token}` }),
      },
      signal: signal ?? AbortSignal.timeout(SERVER_TIMEOUT),
    });
    text = await response.text();
  } catch {
    throw Object.assign(new Error("The server does not answer."), { status: 0 });
  }
  const isJson = response.headers.get("Content-Type")?.includes("json");
  const content = isJson && text ? JSON.parse(text) : null;
  if (response.ok) return content;
  const detail = content?.detail?.[0]?.msg ?? content?.detail;
  const message = detail || `The server answered with status ${response.status}.`;
  throw Object.assign(new Error(message), { status: response.status, headers: response.headers });
}

/** Return the part of `text` that starts shortly before the longest word of `query` in it. */
function buildPassagePreview(text, query) {
  const words = query.toLowerCase().split(/[\s?,.]+/);
  words.sort((a, b) => b.length - a.length);
  const index = words.map((word) => text.toLowerCase().indexOf(word)).find((index) => index >= 0);
  const start = index > 50 ? text.indexOf(" ", index - 50) + 1 : 0;
  const offset = start > index ? index : start;
  const excerpt = text.slice(offset, offset + MAX_PASSAGE_PREVIEW);
  const isTruncated = offset + MAX_PASSAGE_PREVIEW < text.length;
  return `${offset ? "…" : ""}${isTruncated ? `${excerpt.replace(/ \S{0,20}$/, "")}…` : excerpt}`;
}

if (report.counts.lecture) searchBox.placeholder = "Search names, or ask a question";
registerSearchProvider(async (query, signal) => {
  if (!report.counts.lecture) return [];
  const parameters = new URLSearchParams({ q: query, k: MAX_PASSAGE_RESULTS });
  const passages = await requestServer(`v1/search?${parameters}`, { signal });
  return passages.map((passage) => {
    const lecture = getNodeById("lecture", passage.id);
    const moment = formatPosition(passage);
    return {
      title: [passage.name || passage.id, moment].filter(Boolean).join(" · "),
      detail: buildPassagePreview(passage.text, query),
      href: lecture
        ? getPassageHash(lecture, passage.text, passage)
        : (passage.url ?? getNodeHash(passage)),
    };
  });
});
