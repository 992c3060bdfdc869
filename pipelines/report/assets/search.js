// The search box. On the map it selects a point; elsewhere it opens the node's view.

const MAX_RESULTS = 10;
const PROVIDER_DELAY = 250; // milliseconds after the last input
const searchBox = document.getElementById("search");
const resultList = document.getElementById("results");
// Suffixes of English plurals, each with a singular ending.
const PLURAL_SUFFIXES = "s> es> ies>y ices>ix ices>ex es>is ves>f ves>fe i>us a>um a>on ae>a"
  .split(" ")
  .map((rule) => rule.split(">"));
const MIN_STEM_LENGTH = 2;
let searchIndex;
let results = [];
let activeIndex = 0;
let providerRequest = new AbortController();

/** Fold case, accents, apostrophes, dashes and other punctuation. "C++" and "C#" stay distinct. */
const normalizeText = (text) =>
  text
    .replace(/['’‘ʼ`´′]/g, "")
    .normalize("NFKD")
    .replace(/[\u0300-\u036f]/g, "")
    .toLowerCase()
    .replace(/(?:[\s\p{Pd}−]|[^\P{P}#%])+/gu, " ")
    .trim();

/** Return `word` and each singular that it may be the plural of. */
const getWordForms = (word) => [
  word,
  ...PLURAL_SUFFIXES.filter(
    ([suffix]) => word.endsWith(suffix) && word.length - suffix.length >= MIN_STEM_LENGTH,
  ).map(([suffix, ending]) => word.slice(0, -suffix.length) + ending),
];

function parsePhrase(original) {
  const text = normalizeText(original);
  return { text, words: text.split(" ").map(getWordForms) };
}

/** Return 0 for equal phrases, 1 for inflected ones, 2 for a prefix, 3 or 4 for all words, else -1. */
function rankPhrase(phrase, query) {
  if (phrase.text === query.text) return 0;
  const isSameWord = (a, b) => a.some((form) => b.includes(form));
  const hasWord = (forms) => phrase.words.some((word) => isSameWord(word, forms));
  if (!query.words.every((forms) => phrase.text.includes(forms[0]) || hasWord(forms))) return -1;
  const hasAllWords = query.words.every(hasWord);
  if (hasAllWords && phrase.words.length === query.words.length) return 1;
  return phrase.text.startsWith(query.text) ? 2 : hasAllWords ? 3 : 4;
}

/** Find nodes by id, name or alias: best rank first, then names before aliases, then shortest. */
function findMatches(text) {
  searchIndex ??= visibleNodes.flatMap((node) => [
    { node, phrase: parsePhrase(node.name) },
    ...(node.qualifier ? [{ node, phrase: parsePhrase(formatName(node)) }] : []),
    ...(node.aliases ?? []).map((alias) => ({ node, alias, phrase: parsePhrase(alias) })),
  ]);
  const [query, id] = [parsePhrase(text), text.toLowerCase()];
  const getRank = ({ node, phrase }) =>
    node.id.toLowerCase() === id || node.name === text
      ? 0
      : query.text
        ? rankPhrase(phrase, query)
        : -1;
  const matches = searchIndex
    .map((entry) => ({ ...entry, rank: getRank(entry) }))
    .filter(({ rank }) => rank >= 0)
    .sort(
      (a, b) =>
        a.rank - b.rank || !b.alias - !a.alias || a.phrase.text.length - b.phrase.text.length,
    );
  return [...Map.groupBy(matches, ({ node }) => node).values()]
    .slice(0, MAX_RESULTS)
    .map(([{ node, alias }]) => ({
      title: formatName(node),
      detail: formatNodeType(node) + (alias ? `, also called “${alias}”` : ""),
      href: parseRoute().view === "map" ? getMapHash(node) : getNodeHash(node),
    }));
}

function showResults(isOpen) {
  const options = results.map((result, index) => {
    const attributes = {
      id: `result-${index}`,
      role: "option",
      "aria-selected": index === activeIndex,
      click: () => openResult(result),
    };
    return createElement(
      "li",
      attributes,
      createElement("bdi", result.title),
      createElement("small", result.detail),
    );
  });
  resultList.replaceChildren(
    ...(options.length
      ? options
      : [createElement("li.note", { role: "option", "aria-disabled": true }, "Nothing matches.")]),
  );
  resultList.hidden = !isOpen;
  searchBox.setAttribute("aria-expanded", isOpen);
  searchBox.setAttribute(
    "aria-activedescendant",
    isOpen && options.length ? options[activeIndex].id : "",
  );
  if (isOpen) options[activeIndex]?.scrollIntoView({ block: "nearest" });
}

function updateResults() {
  const query = searchBox.value.trim();
  [results, activeIndex] = [query ? findMatches(query) : [], 0];
  showResults(Boolean(query));
  providerRequest.abort();
  const { signal } = (providerRequest = new AbortController());
  if (!query) return;
  setTimeout(
    () => signal.aborted || searchProviders.forEach((provider) => appendResults(provider, signal)),
    PROVIDER_DELAY,
  );
}

async function appendResults(provider, signal) {
  let records;
  try {
    records = await provider(searchBox.value.trim(), signal);
  } catch (error) {
    records = [{ title: "The search failed", detail: error.message, href: location.hash }];
  }
  if (signal.aborted) return;
  results.push(...records);
  showResults(document.activeElement === searchBox);
}

function openResult({ href }) {
  searchBox.value = "";
  updateResults();
  if (isWebUrl(href)) open(href, "_blank", "noopener,noreferrer");
  else navigateTo(href);
}

searchBox.addEventListener("input", updateResults);
searchBox.addEventListener("focus", updateResults);
searchBox.addEventListener("blur", () => showResults(false));
searchBox.addEventListener("keydown", (event) => {
  if (!results.length || event.isComposing) return;
  if (event.key === "Enter") openResult(results[activeIndex]);
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  if (!step) return;
  event.preventDefault();
  activeIndex = (activeIndex + step + results.length) % results.length;
  showResults(true);
});
resultList.addEventListener("mousedown", (event) => event.preventDefault()); // keeps the list open
document.addEventListener("keydown", (event) => {
  if (event.key !== "/" || event.target.matches("input, textarea")) return;
  event.preventDefault();
  searchBox.focus();
});
