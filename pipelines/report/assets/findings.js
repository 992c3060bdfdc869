// The findings view, and the finding cards of a course.

const FINDING_KINDS = {
  early: {
    title: "Used before it is taught",
    advice: "Move the lesson up, or add a short explanation where the concept is first needed.",
    emptyText: "No lecture was found to rely on a concept that its course teaches later.",
    render: renderEarlyUse,
  },
  gaps: {
    title: "Prerequisites not covered",
    advice: "Add a lesson, link to one, or list the concept as an entry requirement.",
    emptyText: "No course was found to build on a concept that it leaves out.",
    render: renderGap,
  },
  overlaps: {
    title: "Overlapping courses",
    advice: "Share the lectures, or let learners who took one course skip them in the other.",
    emptyText: "No two courses were found to share many lectures.",
    render: renderOverlap,
  },
};

const getFindings = (kind, course) =>
  report.findings[kind].filter(
    (finding) => !course || [nodes[finding.course], nodes[finding.other]].includes(course),
  );

const renderQuote = ({ quote, used_in, moment }) =>
  createElement(
    "blockquote",
    quote && createElement("bdi", quote),
    createElement(
      "cite",
      quote ? "In " : "First needed in ",
      renderLink(nodes[used_in]),
      renderMomentLink(moment),
    ),
  );

function renderEarlyUse(finding, quote = renderQuote(finding)) {
  const distance = formatCount(finding.taught_in - finding.used_in, "lecture");
  return [
    createElement("h3", renderLink(nodes[finding.concept])),
    createElement("p", "Already needed for ", renderLinkList(finding.needed_by, 3), "."),
    quote,
    createElement(
      "p.remedy",
      `Taught ${distance} later, in `,
      renderLink(nodes[finding.taught_in]),
      renderMomentLink(finding.taught_moment),
    ),
  ];
}

function renderGap(finding, quote = renderQuote(finding)) {
  const concept = nodes[finding.concept];
  const lesson = nodes[finding.taught_in];
  const mentionText = finding.named_in
    ? `The course names it in ${formatCount(finding.named_in, "lecture")}, but has no lesson on it.`
    : "The course never names it.";
  return [
    createElement("h3", renderLink(concept)),
    renderExternalNote(concept),
    createElement("p", "Needed for ", renderLinkList(finding.needed_by, 3), `. ${mentionText}`),
    quote,
    lesson &&
      createElement(
        "p.remedy",
        "Taught in ",
        renderLink(nodes[lesson.course]),
        ": ",
        renderLink(lesson),
        renderMomentLink(finding.taught_moment),
      ),
  ];
}

function renderOverlap(finding) {
  const [course, other] = [nodes[finding.course], nodes[finding.other]];
  const share = Math.round((100 * finding.match_count) / finding.lecture_count);
  const pairs = finding.lectures.map((pair) => pair.map((nodeKey) => renderLink(nodes[nodeKey])));
  return [
    createElement("h3", renderLink(course), " and ", renderLink(other)),
    createElement(
      "div.share",
      createElement("span.track", createElement("span", { style: `width: ${share}%` })),
      createElement("b", `${share}%`),
    ),
    createElement(
      "details",
      createElement(
        "summary",
        `${finding.match_count} of the ${formatCount(finding.lecture_count, "lecture")} in `,
        createElement("bdi", course.name),
        " have a close match",
      ),
      renderTable([course, other].map(formatName), pairs),
      renderTruncationNote(finding.match_count, pairs.length),
    ),
  ];
}

/** Render the findings of `kind` in `course`, or in all courses if it is undefined. */
function renderFindingsCard(kind, course) {
  const { title, advice, emptyText, render } = FINDING_KINDS[kind];
  const findings = getFindings(kind, course);
  const entries = findings.map((finding) =>
    createElement(
      "article.finding",
      !course && !finding.other && createElement("p.kind", renderLink(nodes[finding.course])),
      render(finding),
    ),
  );
  const header = createElement("h2", { tabindex: -1 }, title);
  return createElement(
    `section.card.${kind}`,
    header,
    renderNote(findings.length ? advice : emptyText),
    createElement("div.entries", entries),
  );
}

function renderFindingsView(parameters) {
  const selected = getNodeById("course", parameters.get("course"));
  const cards = createElement("div");
  function renderCards(course) {
    const kinds = Object.keys(FINDING_KINDS).map((kind) => ({
      kind,
      count: getFindings(kind, course).length,
      section: renderFindingsCard(kind, course),
    }));
    const totals = kinds.map(({ kind, count, section }) => {
      const focusSection = () => (section.scrollIntoView(), section.firstChild.focus());
      return createElement(
        `button.total.${kind}`,
        { click: focusSection },
        createElement("span.count", `${count}`),
        FINDING_KINDS[kind].title,
      );
    });
    const sortedKinds = kinds.toSorted((a, b) => !a.count - !b.count);
    cards.replaceChildren(
      createElement("div.totals", totals),
      ...sortedKinds.map(({ section }) => section),
    );
  }
  function selectCourse(course) {
    replaceHash(buildHash("#findings", { course: course?.id }));
    renderCards(course);
    saveViewState();
  }
  renderCards(selected);
  const description =
    "Places to check, each with its evidence. They are found from the lectures' words and the prerequisite graph, so read the passage before you change a course.";
  return [
    renderHeading(
      "",
      "Findings",
      description,
      renderCourseSelect("Course", "All courses", selected, selectCourse),
    ),
    report.warnings.map((text) => createElement("p.notice", `${capitalizeText(text)}.`)),
    cards,
  ];
}
