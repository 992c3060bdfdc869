// The modal dialogs of the review. Each resolves to its value, or to undefined if it is cancelled.

const MAX_REVIEW_NAME_LENGTH = 1000;

/** `getValue` is called on submission; the dialog stays open while it resolves to nothing. */
function showReviewDialog(title, fields, getValue) {
  const { promise, resolve } = Promise.withResolvers();
  let value;
  const submit = async (event) => {
    event.preventDefault();
    if ((value = await getValue())) dialog.close();
  };
  const close = () => {
    dialog.remove();
    resolve(value || undefined);
  };
  const buttons = createElement(
    "div.actions",
    createElement("button.review-primary", "Save"),
    renderReviewButton("Cancel", () => dialog.close()),
  );
  const form = createElement("form", { submit }, createElement("h2", title), fields, buttons);
  const dialog = createElement("dialog.review-dialog", { "aria-label": title, close }, form);
  document.body.append(dialog);
  dialog.showModal();
  dialog.querySelector("input").select();
  return promise;
}

function createReviewInput(attributes) {
  const defaults = { autocomplete: "off", autocapitalize: "off", dir: "auto", required: "" };
  return createElement("input", { ...defaults, maxlength: MAX_REVIEW_NAME_LENGTH, ...attributes });
}

function askReviewText(title, label, value = "") {
  const input = createReviewInput({ value });
  return showReviewDialog(title, createElement("label", label, input), () => input.value.trim());
}

async function askReviewToken() {
  const input = createReviewInput({ type: "password", pattern: "\\s*[!-~]+\\s*" });
  const fields = [
    renderNote("A change needs the token that kg serve printed, or was given, when it started."),
    createElement("label", "Token", input),
  ];
  const token = await showReviewDialog("Enter the token", fields, () => input.value.trim());
  if (token) sessionStorage.setItem(SERVER_TOKEN_KEY, token);
  return token;
}

/** Let the reviewer select a concept other than `excluded`, by typing and with the arrow keys. */
function askReviewConcept(title, excluded) {
  const list = createElement("div.review-options", {
    role: "radiogroup",
    "aria-label": "Concepts",
  });
  const getRadios = () => [...list.querySelectorAll("input")];
  const getSelectedIndex = () => getRadios().findIndex((radio) => radio.checked);
  let concepts = [];
  let latestUpdate;

  const renderOption = (concept, index) => {
    const attributes = { type: "radio", name: "concept", ...(!index && { checked: "" }) };
    const text = [createElement("bdi", concept.name), createElement("small", concept.definition)];
    return createElement("label", createElement("input", attributes), createElement("span", text));
  };
  const updateOptions = async () => {
    const query = input.value;
    let [matches, message] = [[], "No concept has this name."];
    try {
      matches = await requestReview(`concepts?${new URLSearchParams({ q: query })}`);
    } catch (error) {
      message = error.message;
    }
    if (query !== input.value) return;
    concepts = matches.filter((concept) => concept.id !== excluded.id);
    list.replaceChildren(...(concepts.length ? concepts.map(renderOption) : [renderNote(message)]));
  };
  const moveSelection = (event) => {
    const radio = getRadios()[getSelectedIndex() + { ArrowDown: 1, ArrowUp: -1 }[event.key]];
    if (!radio) return;
    event.preventDefault();
    radio.checked = true;
    radio.scrollIntoView({ block: "nearest" });
  };
  const input = createReviewInput({
    input: () => (latestUpdate = updateOptions()),
    keydown: moveSelection,
  });
  return showReviewDialog(title, [createElement("label", "Concept", input), list], async () => {
    await latestUpdate; // otherwise Enter could select a match of an earlier keystroke
    return concepts[getSelectedIndex()];
  });
}
