// The lecture view, with the passages that findings and searches quote from it.

const searchedPassages = new Map();

/**
 * Return a hash that opens `lecture` with `text` quoted, and a link to `moment`.
 * The passage stays in memory, so that no address can put its own text or link into the page.
 */
function getPassageHash(lecture, text, moment) {
  const key = `${performance.timeOrigin}-${searchedPassages.size}`;
  searchedPassages.set(key, { lecture, text, moment });
  return buildHash(getNodeHash(lecture), { passage: key });
}

const renderPassage = (children, moment) =>
  createElement("blockquote.passage", createElement("bdi", children), renderMomentLink(moment));

function renderSearchedPassage(lecture, key) {
  const passage = searchedPassages.get(key);
  return (
    passage?.lecture === lecture &&
    renderCard("Passage", renderPassage(passage.text, passage.moment))
  );
}

/** Render the findings whose concept is needed in `lecture`, each with its quote in context. */
function renderLectureFindings(lecture, kind) {
  const entries = report.findings[kind]
    .filter((finding) => nodes[finding.used_in] === lecture)
    .map((finding) => {
      const [before, after] = finding.context;
      const passage = renderPassage(
        [before, createElement("mark", finding.quote), after],
        finding.moment,
      );
      return createElement(
        "article.finding",
        FINDING_KINDS[kind].render(finding, finding.quote && passage),
      );
    });
  const header = createElement("h2", FINDING_KINDS[kind].title);
  return entries.length && createElement(`section.card.${kind}`, header, entries);
}

function renderLectureView(lecture, parameters) {
  const course = nodes[lecture.course];
  const index = course.lectures.findIndex((nodeKey) => nodes[nodeKey] === lecture);
  const renderStepButton = (text, nodeKey) =>
    nodes[nodeKey] && createElement("a.button", { href: getNodeHash(nodes[nodeKey]) }, text);
  const breadcrumb = [
    renderLink(course),
    lecture.module && [" · ", createElement("bdi", lecture.module)],
    ` · lecture ${index + 1}`,
  ];
  const similar = lecture.similar.map((nodeKey) =>
    createElement("li", renderLectureWithCourse(nodes[nodeKey])),
  );
  return [
    renderHeading(
      breadcrumb,
      formatName(lecture),
      lecture.text,
      renderActions("lecture", lecture),
      renderStepButton("Previous", course.lectures[index - 1]),
      renderStepButton("Next", course.lectures[index + 1]),
      renderMapButton(lecture),
      isWebUrl(lecture.url) &&
        createElement(
          "a.button",
          { href: lecture.url, target: "_blank", rel: "noopener noreferrer" },
          "Open the lecture",
        ),
    ),
    renderSearchedPassage(lecture, parameters.get("passage")),
    ["early", "gaps"].map((kind) => renderLectureFindings(lecture, kind)),
    createElement(
      "div.two-columns",
      renderCard(
        "Main concepts",
        lecture.concepts.length
          ? renderChips(lecture.concepts)
          : renderNote("This lecture names no concept."),
      ),
      similar.length && renderCard("Similar lectures", createElement("ul.rows", similar)),
    ),
  ];
}
