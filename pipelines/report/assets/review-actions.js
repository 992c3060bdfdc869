// Saving and undoing corrections, and the status bar that reports each outcome.

const REVIEWER_KEY = "kg-reviewer";
const REVIEW_RETRY_DELAYS = [500, 1500]; // milliseconds
const REVIEW_STATUS_TIMEOUT = 10_000; // milliseconds; failures stay until they are dismissed
// `crypto.randomUUID` does not exist on a plain-HTTP address other than loopback.
const generateReviewId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");
if (!localStorage.getItem(REVIEWER_KEY)) localStorage.setItem(REVIEWER_KEY, generateReviewId());
const reviewHeaders = { "X-Reviewer": localStorage.getItem(REVIEWER_KEY) };
const reviewEvents = new EventTarget(); // "change": this page wrote to the file, or tried to
const reviewStatus = createElement("div.review-status", { role: "status" });
const reviewFailures = createElement("div", { role: "alert" });
let reviewStatusTimer;
document.body.append(createElement("div.review-bar", reviewFailures, reviewStatus));

const requestReview = (path, options) =>
  requestServer(`v1/review/${path}`, { ...options, headers: reviewHeaders });

/** Create a button. `key` is shown on it, and is its shortcut in the queue. */
function renderReviewButton(label, click, key) {
  const attributes = { type: "button", click, ...(key && { "aria-keyshortcuts": key }) };
  const hint = key && createElement("kbd", { "aria-hidden": true }, key);
  return createElement("button", attributes, label, hint);
}

function describeCorrection({ action, subject_name, object_name }) {
  const [subject, object] = [subject_name, object_name].map((name) => createElement("bdi", name));
  const descriptions = {
    accept: [subject, " is a prerequisite of ", object],
    reject: [subject, " is not a prerequisite of ", object],
    merge: ["Merge ", subject, " into ", object],
    rename: ["Rename ", subject, " to ", object],
    remove: ["Remove ", subject],
    add: [subject, " is a concept"],
  };
  return Object.hasOwn(descriptions, action) ? descriptions[action] : [action, " ", subject];
}

function showReviewStatus(text, ...buttons) {
  clearTimeout(reviewStatusTimer);
  reviewStatus.replaceChildren(createElement("span", text), ...buttons);
  reviewStatusTimer = setTimeout(() => reviewStatus.replaceChildren(), REVIEW_STATUS_TIMEOUT);
}

function showReviewFailure(text, retry, overrule) {
  const dismiss = () => failure.remove();
  const failure = createElement(
    "div.review-status.review-failure",
    createElement("span", text),
    retry && renderReviewButton("Retry", () => (dismiss(), retry()), "t"),
    overrule && renderReviewButton("Overrule", () => (dismiss(), overrule()), "o"),
    renderReviewButton("Dismiss", dismiss, "d"),
  );
  reviewStatus.replaceChildren();
  reviewFailures.append(failure);
}

/** Send a write, which is idempotent: again if it gets no answer, or once the token is entered. */
async function sendReviewWrite(requestId, options) {
  const delays = [...REVIEW_RETRY_DELAYS];
  for (;;) {
    try {
      return await requestReview(`corrections/${requestId}`, options);
    } catch (error) {
      if (error.status === 401 && (await askReviewToken())) continue;
      if (error.status || !delays.length) throw error;
      await new Promise((resolve) => setTimeout(resolve, delays.shift()));
    }
  }
}

const isReviewRetryable = (error) => !error.status || error.status === 401 || error.status >= 500;

/**
 * Save one row, and resolve to whether the file has it. `subject` and `object` are `{ id, name }`.
 * Nothing shows as saved before the server has confirmed it.
 */
async function saveCorrection(action, subject, object, options = {}) {
  const { requestId = generateReviewId(), overrule = false } = options;
  const names = { action, subject_name: subject.name, object_name: object?.name };
  const body = { action, subject: subject.id, object: object?.id ?? "", overrule };
  showReviewStatus("Saving…");
  try {
    const { is_own } = await sendReviewWrite(requestId, { method: "PUT", body });
    const undo = () => undoCorrection({ ...names, request_id: requestId });
    const buttons = is_own ? [renderReviewButton("Undo", undo)] : [];
    showReviewStatus(
      [is_own ? "Saved: " : "Already in the file: ", describeCorrection(names)],
      ...buttons,
    );
    return true;
  } catch (error) {
    const resend = (overrule) => saveCorrection(action, subject, object, { requestId, overrule });
    const prefix = error.status ? "Not saved: " : "Not confirmed: ";
    showReviewFailure(
      [prefix, describeCorrection(names), `. ${error.message}`],
      isReviewRetryable(error) && (() => resend(overrule)),
      error.headers?.has("X-Can-Overrule") && (() => resend(true)),
    );
    return false;
  } finally {
    reviewEvents.dispatchEvent(new Event("change"));
  }
}

async function undoCorrection(row) {
  showReviewStatus("Undoing…");
  try {
    await sendReviewWrite(row.request_id, { method: "DELETE" });
    showReviewStatus(["Undone: ", describeCorrection(row)]);
  } catch (error) {
    showReviewFailure(
      ["Not undone: ", describeCorrection(row), `. ${error.message}`],
      isReviewRetryable(error) && (() => undoCorrection(row)),
    );
  }
  reviewEvents.dispatchEvent(new CustomEvent("change", { detail: "undo" }));
}

const toReviewText = (text) => ({ id: text, name: text });

// Each of these resolves to true once its row is saved, and to a falsy value otherwise.
async function renameReviewNode(node) {
  const name = await askReviewText(`Rename “${node.name}”`, "New name", node.name);
  const subject = { ...node, id: node.type === "lecture" ? `lecture:${node.id}` : node.id };
  return name && name !== node.name && saveCorrection("rename", subject, toReviewText(name));
}

async function mergeReviewConcept(concept) {
  const target = await askReviewConcept(`Merge “${concept.name}” into`, concept);
  return target && saveCorrection("merge", concept, target);
}

async function addReviewPrerequisite(concept) {
  const prerequisite = await askReviewConcept(`Add a prerequisite of “${concept.name}”`, concept);
  return prerequisite && saveCorrection("accept", prerequisite, concept);
}

async function addReviewConcept() {
  const name = await askReviewText("Add a concept", "Name, as the lectures write it");
  return name && saveCorrection("add", toReviewText(name));
}

registerActions("lecture", (lecture) =>
  renderReviewButton("Rename", () => renameReviewNode(lecture)),
);
registerActions("concept", (concept) => [
  renderReviewButton("Rename", () => renameReviewNode(concept)),
  renderReviewButton("Merge", () => mergeReviewConcept(concept)),
  renderReviewButton("Remove", () => saveCorrection("remove", concept)),
  renderReviewButton("Add a prerequisite", () => addReviewPrerequisite(concept)),
]);
registerActions("evidence", (prerequisite, concept) => [
  renderReviewButton("Accept", () => saveCorrection("accept", prerequisite, concept)),
  renderReviewButton("Reject", () => saveCorrection("reject", prerequisite, concept)),
]);
