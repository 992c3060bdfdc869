// The review view: the queue of open items, and the latest rows of the corrections file.

const REVIEW_POLL_INTERVAL = 2500; // milliseconds
const REVIEW_PAGE_SIZE = 20;
const MAX_REVIEW_ITEMS = 200;
const REVIEW_KINDS = {
  prerequisite: "Prerequisites",
  duplicate: "Duplicates",
  concept: "Concepts",
};
const REVIEW_ROW_STATUSES = { pending: "awaits the next build", applied: "in the graph" };
const getReviewItemKey = (item) =>
  JSON.stringify([item.kind, ...item.concepts.map(({ id }) => id)]);

/** Return the item's question, and a [key, label, save] entry for each answer. */
function buildReviewChoices({ kind, concepts: [first, second] }) {
  const [firstName, secondName] = [first, second ?? first].map(({ id, name }) =>
    renderLink({ ...getNodeById("concept", id), name }),
  );
  const keep = () => saveCorrection("add", first);
  const remove = () => saveCorrection("remove", first);
  if (kind === "prerequisite") {
    return [
      ["Is ", firstName, " a prerequisite of ", secondName, "?"],
      ["a", "Accept", () => saveCorrection("accept", first, second)],
      ["r", "Reject", () => saveCorrection("reject", first, second)],
      ["v", "Reverse", () => saveCorrection("accept", second, first)],
    ];
  }
  if (kind === "duplicate") {
    return [
      ["Merge ", firstName, " into ", secondName, "?"],
      ["a", "Merge", () => saveCorrection("merge", first, second)],
      ["r", "Keep apart", keep],
      ["v", "Merge the other way", () => saveCorrection("merge", second, first)],
      ["x", "Remove the first", remove],
    ];
  }
  return [
    ["Is ", firstName, " a concept?"],
    ["a", "Keep", keep],
    ["r", "Remove", remove],
    ["n", "Rename", () => renameReviewNode(first)],
    ["m", "Merge", () => mergeReviewConcept(first)],
  ];
}

function renderReviewQuotation(quotation) {
  const lecture = getNodeById("lecture", quotation.lecture);
  const attributes = lecture ? { href: getPassageHash(lecture, quotation.text, quotation) } : {};
  const source = createElement("a", attributes, quotation.lecture_name);
  return createElement(
    "blockquote",
    createElement("q", { dir: "auto" }, quotation.text),
    createElement("small", source, " ", renderMomentLink(quotation)),
  );
}

function renderReviewItem(item, runAction) {
  const [question, ...choices] = buildReviewChoices(item);
  const buttons = choices.map(([key, label, save]) =>
    // The second click of a double click would land on the item that takes this one's position.
    renderReviewButton(label, (event) => event.detail < 2 && runAction(save, card), key),
  );
  const definitions = item.concepts
    .filter(({ definition }) => definition)
    .map(({ name, definition }) =>
      createElement("small", { dir: "auto" }, createElement("b", name), ": ", definition),
    );
  const doubt = `${Math.round(100 * item.uncertainty)}% doubt`;
  const card = createElement(
    "li.card.review-item",
    { tabindex: 0, "data-key": getReviewItemKey(item) },
    createElement("p.kind", `${doubt} · on ${formatCount(item.path_count, "learning path")}`),
    createElement("h2", question),
    item.evidence && createElement("p", { dir: "auto" }, capitalizeText(item.evidence)),
    definitions,
    item.quotations.map(renderReviewQuotation),
    createElement("div.actions", buttons),
  );
  return card;
}

function renderReviewRow(row, runAction) {
  const status = REVIEW_ROW_STATUSES[row.status] ?? `no longer applies: ${row.cause}`;
  const note = `Row ${row.row} · ${row.request_id ? "yours · " : ""}${status}`;
  return createElement(
    "li.split",
    createElement("span", describeCorrection(row), createElement("small", note)),
    row.request_id && renderReviewButton("Undo", () => runAction(() => undoCorrection(row))),
  );
}

class ReviewView {
  #list = createElement("ol.review-queue", { "aria-label": "Open items" }, renderNote("Loading…"));
  #filters = createElement("div.chips.review-filters");
  #notice = createElement("p.notice", { hidden: "" });
  #rows = createElement("div", { tabindex: -1 });
  #moreButton = renderReviewButton("Show more", () => this.#showMore());
  #limit = REVIEW_PAGE_SIZE;
  #requestCount = 0;
  #isBusy = false;
  #isUndoing = false;
  #isDisposed = false;
  #kind;
  #page;
  #refreshing;
  #rendered = {};

  constructor(kind) {
    this.#kind = Object.hasOwn(REVIEW_KINDS, kind) ? kind : "";
    this.#moreButton.hidden = true;
    const listeners = new AbortController();
    const options = { signal: listeners.signal };
    const poll = () => document.hidden || this.#refreshing || this.#isBusy || this.#refresh(false);
    const timer = setInterval(poll, REVIEW_POLL_INTERVAL);
    document.addEventListener("keydown", (event) => this.#handleKey(event), options);
    const handleChange = (event) => {
      this.#isUndoing = event.detail === "undo";
      this.#refresh(true);
    };
    reviewEvents.addEventListener("change", handleChange, options);
    // The history entry keeps the focused item, so that Back from its links returns to it.
    this.#list.addEventListener("click", () => {
      const reviewItem = this.#getFocusedCard()?.dataset.key;
      history.replaceState({ ...history.state, reviewItem }, "");
    });
    disposers.push(() => (listeners.abort(), clearInterval(timer), (this.#isDisposed = true)));
    this.#refresh(true);
  }

  render() {
    const lead = `The most doubtful and most consequential first. Each decision is a row of ${report.review.file}, which the next build applies.`;
    const keys = [
      ["j", "next"],
      ["k", "previous"],
      ["u", "undo"],
    ].map(([key, label]) => [createElement("kbd", key), ` ${label}`]);
    return [
      renderHeading("", "Review", lead, renderReviewButton("Add a concept", addReviewConcept, "c")),
      this.#notice,
      createElement(
        "div.with-sidebar",
        createElement(
          "div",
          createElement("div.split", this.#filters, createElement("small.review-keys", keys)),
          this.#list,
          this.#moreButton,
        ),
        createElement("aside.card.review-rows", createElement("h2", "Corrections"), this.#rows),
      ),
    ];
  }

  #getCards = () => [...this.#list.querySelectorAll(".review-item")];
  #getFocusedCard = () => document.activeElement.closest(".review-item");

  /** Run one action at a time, with the focus on `element`, and wait for the resulting queue. */
  async #runAction(action, element) {
    if (this.#isBusy) return;
    if (element?.classList.contains("review-decided")) {
      showReviewStatus("Not changed: another reviewer has decided that item.");
      return this.#refresh(true);
    }
    this.#isBusy = true;
    element?.focus({ preventScroll: true });
    this.#list.ariaBusy = true;
    try {
      await action();
      await this.#refreshing;
    } finally {
      this.#isBusy = this.#list.ariaBusy = false;
    }
  }

  #showMore() {
    this.#limit = Math.min(this.#limit + REVIEW_PAGE_SIZE, MAX_REVIEW_ITEMS);
    this.#getCards().at(-1)?.focus();
    this.#refresh(true);
  }

  #refresh(shouldReorder) {
    const requestNumber = ++this.#requestCount;
    const parameters = { limit: this.#limit, ...(this.#kind && { kind: this.#kind }) };
    const isLatest = () => requestNumber === this.#requestCount && !this.#isDisposed;
    this.#refreshing = requestReview(`queue?${new URLSearchParams(parameters)}`)
      .then(
        (page) => isLatest() && this.#showPage(page, shouldReorder || !this.#page),
        (error) => isLatest() && this.#showNotice(`The queue is not up to date. ${error.message}`),
      )
      .finally(() => isLatest() && (this.#refreshing = undefined));
  }

  #showNotice(...children) {
    this.#notice.hidden = !children.length;
    this.#replaceIfChanged("notice", children[0], this.#notice, () => children);
  }

  /** Replace the children of `element` only if `data` changed, so that a poll keeps the focus. */
  #replaceIfChanged(name, data, element, render) {
    const serialized = JSON.stringify(data);
    if (this.#rendered[name] === serialized) return;
    this.#rendered[name] = serialized;
    element.replaceChildren(...render().filter(Boolean));
  }

  #showPage(page, shouldReorder) {
    this.#page = page;
    if (page.graph_version === report.review.graphVersion) this.#showNotice();
    else {
      const reloadButton = renderReviewButton("Reload", () => location.reload());
      this.#showNotice("The server has switched to a new build. ", reloadButton);
    }
    this.#showFilters(page.open_counts);
    const { rows, row_count, pending_count } = page;
    this.#replaceIfChanged("rows", [rows, row_count, pending_count], this.#rows, () => [
      renderNote(`${formatCount(row_count, "row")}, ${pending_count} for the next build.`),
      createElement(
        "ul.rows",
        rows.map((row) => renderReviewRow(row, (action) => this.#runAction(action, this.#rows))),
      ),
    ]);
    if (shouldReorder) this.#showItems(page.items);
    else this.#markDecidedItems(page.items);
  }

  #showFilters(counts) {
    const total = Object.values(counts).reduce((sum, count) => sum + count, 0);
    const getCount = (kind) => (kind ? (counts[kind] ?? 0) : total);
    this.#moreButton.hidden = Math.min(getCount(this.#kind), MAX_REVIEW_ITEMS) <= this.#limit;
    this.#replaceIfChanged("filters", counts, this.#filters, () =>
      Object.entries({ "": "All", ...REVIEW_KINDS }).map(([kind, title]) => {
        const attributes = { href: `#review/${kind}`, "aria-current": kind === this.#kind };
        return createElement(
          "a.chip",
          attributes,
          `${title} ${getCount(kind).toLocaleString("en")}`,
        );
      }),
    );
  }

  /** Focus an item that came back through undo, else the focused one or the next that is open. */
  #showItems(items) {
    const oldKeys = this.#getCards().map((card) => card.dataset.key);
    const focusedIndex = oldKeys.indexOf(this.#getFocusedCard()?.dataset.key);
    const cards = items.map((item) => renderReviewItem(item, this.#runAction.bind(this)));
    const findCard = (key) => cards.find((card) => card.dataset.key === key);
    const lastOldIndex = cards.findLastIndex((card) => oldKeys.includes(card.dataset.key));
    const restored = cards.find(
      (card, index) => index < lastOldIndex && !oldKeys.includes(card.dataset.key),
    );
    const next = oldKeys.slice(Math.max(focusedIndex, 0)).map(findCard).find(Boolean);
    const previous = !oldKeys.length && findCard(history.state?.reviewItem);
    const hasFreeFocus = focusedIndex >= 0 || document.activeElement.matches("body, h1");
    this.#list.replaceChildren(
      ...(cards.length ? cards : [renderNote("Nothing is left to review.")]),
    );
    const target = (this.#isUndoing && restored) || next || previous || cards[0];
    this.#isUndoing = false;
    if (hasFreeFocus && target) this.#focusCard(target, Boolean(oldKeys.length || previous));
  }

  /** Another reviewer's decision moves no card, so that a key or a tap cannot hit the wrong one. */
  #markDecidedItems(items) {
    const openKeys = new Set(items.map(getReviewItemKey));
    const cards = this.#getCards();
    if (!cards.length) return this.#showItems(items);
    const shownKeys = new Set(cards.map((card) => card.dataset.key));
    // An item that another reviewer's undo restores can push an open one beyond the limit.
    const isDisplaced = (index) =>
      items.length === this.#limit &&
      shownKeys.has(getReviewItemKey(items.at(-1))) &&
      cards.slice(index).every((card) => !openKeys.has(card.dataset.key));
    cards.forEach((card, index) => {
      const isDecided = !openKeys.has(card.dataset.key) && !isDisplaced(index);
      card.classList.toggle("review-decided", isDecided);
      card.ariaDisabled = isDecided;
    });
  }

  #focusCard(card, shouldScroll = true) {
    card.focus({ preventScroll: true });
    if (shouldScroll) card.scrollIntoView({ block: "nearest" });
  }

  #undoLatest() {
    const row = this.#page?.rows.find((row) => row.request_id);
    if (!row) return showReviewStatus("You have nothing to undo.");
    this.#runAction(() => undoCorrection(row));
  }

  #handleKey(event) {
    const hasModifier = event.ctrlKey || event.metaKey || event.altKey;
    if (hasModifier || event.target.closest("input, select, dialog")) return;
    const card = this.#getFocusedCard();
    const key = event.key.toLowerCase();
    const step = { j: 1, k: -1, ...(card && { arrowdown: 1, arrowup: -1 }) }[key];
    const selector = /^[a-z]$/.test(key) && `button[aria-keyshortcuts="${key}"]`;
    const button =
      selector &&
      (card?.querySelector(selector) ??
        document.querySelector(`:is(.heading, .review-bar) ${selector}`));
    if (!step && !button && key !== "u") return;
    event.preventDefault();
    if (step) {
      const cards = this.#getCards();
      const target = cards[card ? cards.indexOf(card) + step : 0];
      if (target) this.#focusCard(target);
      else if (step > 0 && !this.#moreButton.hidden) this.#showMore();
    } else if (!event.repeat) {
      if (button) button.click();
      else this.#undoLatest();
    }
  }
}

registerView("review", { title: "Review", render: (kind) => new ReviewView(kind).render() });
