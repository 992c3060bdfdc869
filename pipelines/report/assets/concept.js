// Concept views: prerequisites with evidence, learning path and lectures.

const MAX_NODES_PER_COLUMN = 7;
const MAX_INDEX_ENTRIES = 300;

function renderConceptView(concept) {
  const [prerequisiteCount, dependentCount, stepCount, lectureCount] = concept.totals;
  const path = renderCard(
    "Learning path",
    concept.path.length > 1 &&
      renderNote(
        "Learn these in order. A score, from 0 to 1, is how surely the goal needs the step.",
      ),
    createElement("ol.path", concept.path.map(renderPathStep)),
    renderTruncationNote(stepCount, concept.path.length),
  );
  const evidence = renderCard(
    "Evidence",
    prerequisiteCount
      ? createElement(
          "ul.rows",
          concept.prerequisites.map((row) => renderEvidenceRow(concept, row)),
        )
      : renderNote("No prerequisite was found."),
    renderTruncationNote(prerequisiteCount, concept.prerequisites.length),
  );
  const lectureRows = concept.lectures.map(([nodeKey, count]) =>
    createElement(
      "li.split",
      createElement("span", renderLectureWithCourse(nodes[nodeKey])),
      createElement("span.figure", formatCount(count, "mention")),
    ),
  );
  const lecturesCard = renderCard(
    "Lectures",
    lectureCount
      ? createElement("ul.rows", lectureRows)
      : renderNote("No lecture names this concept."),
    renderTruncationNote(lectureCount, lectureRows.length),
  );
  return [
    renderHeading(
      "Concept",
      concept.name,
      concept.text,
      renderActions("concept", concept),
      renderMapButton(concept),
    ),
    (prerequisiteCount || concept.dependents.length) &&
      renderCard(
        "Prerequisite graph",
        renderPrerequisiteGraph(concept),
        renderTruncationNote(
          dependentCount,
          Math.min(MAX_NODES_PER_COLUMN, concept.dependents.length),
          "that it leads to",
        ),
      ),
    createElement(
      "div.two-columns",
      createElement(
        "div",
        evidence,
        report.counts.lecture && lecturesCard,
        concept.similar.length && renderCard("Similar concepts", renderChips(concept.similar)),
      ),
      path,
    ),
  ];
}

function renderEvidenceRow(concept, [nodeKey, score, evidence]) {
  const details = createElement(
    "span",
    renderLink(nodes[nodeKey]),
    createElement("small", evidence && capitalizeText(evidence)),
    createElement("span.actions", renderActions("evidence", nodes[nodeKey], concept, score)),
  );
  return createElement(
    "li.split",
    details,
    createElement("span.figure", `score ${score.toFixed(2)}`),
  );
}

function renderPathStep([nodeKey, score, lecture], index, steps) {
  const [concept, isGoal] = [nodes[nodeKey], index === steps.length - 1];
  const missingText = `No lecture teaches it${isGoal || isExternal(concept) ? "" : " before the goal"}`;
  const lectureLine =
    lecture === null
      ? report.counts.lecture && createElement("small", missingText)
      : createElement(
          "small",
          renderLink(nodes[lecture]),
          " · ",
          createElement("bdi", formatName(nodes[nodes[lecture].course])),
          renderMomentLink(report.moments[`${nodeKey} ${lecture}`]),
        );
  return createElement(
    "li.split",
    createElement("span", renderLink(concept), renderExternalNote(concept), lectureLine),
    createElement("span.figure", isGoal ? "goal" : `score ${score.toFixed(2)}`),
  );
}

/** Render two levels of prerequisites and one of dependents. Direct edges keep columns disjoint. */
function renderPrerequisiteGraph(concept) {
  const getPrerequisites = (node) => (node.prerequisites ?? []).map(([nodeKey]) => nodes[nodeKey]);
  const parents = getPrerequisites(concept).slice(0, MAX_NODES_PER_COLUMN);
  const maxPerParent = Math.max(1, Math.floor(MAX_NODES_PER_COLUMN / parents.length));
  const onPath = new Set(concept.path.map(([nodeKey]) => nodes[nodeKey]));
  const grandparents = parents.flatMap((parent) =>
    getPrerequisites(parent)
      .filter((node) => onPath.has(node))
      .slice(0, maxPerParent),
  );
  const columns = [
    ["Before those", [...new Set(grandparents)], ".grandparents"],
    ["Learn first", parents, ""],
    ["", [concept], ".goal"],
    [
      "Leads to",
      concept.dependents.slice(0, MAX_NODES_PER_COLUMN).map((nodeKey) => nodes[nodeKey]),
      ".dependents",
    ],
  ].filter(([, members]) => members.length);
  const boxes = new Map(
    columns.flatMap(([, members]) => members.map((node) => [node, renderLink(node, ".node")])),
  );
  const edges = columns
    .slice(1)
    .flatMap(([, members], index) =>
      members.flatMap((to) =>
        columns[index][1]
          .filter((from) => from === concept || getPrerequisites(to).includes(from))
          .map((from) => [from, to]),
      ),
    );
  const svg = createElement("svg", { "aria-hidden": true });
  const graph = createElement(
    "div.graph",
    svg,
    columns.map(([title, members, kind]) =>
      createElement(
        `div.column${kind}`,
        createElement("p.kind", title),
        createElement(
          "div",
          members.map((node) => boxes.get(node)),
        ),
      ),
    ),
  );
  observeSize(graph, () => {
    const container = graph.getBoundingClientRect();
    const arrows = edges.map((edge) =>
      renderArrow(container, ...edge.map((node) => boxes.get(node).getBoundingClientRect())),
    );
    svg.replaceChildren(...arrows.filter(Boolean));
  });
  return graph;
}

function renderArrow(container, from, to) {
  if (!from.width) return null; // its column is hidden on a narrow screen
  const [x1, y1] = [from.right - container.left, from.top + from.height / 2 - container.top];
  const [x2, y2] = [to.left - container.left - 2, to.top + to.height / 2 - container.top];
  const middle = (x1 + x2 - 5) / 2;
  return createElement("path", {
    d: `M${x1},${y1} C${middle},${y1} ${middle},${y2} ${x2 - 5},${y2} h5 m-5,-4 l5,4 l-5,4`,
  });
}

function renderConceptIndex() {
  const concepts = getVisibleNodes("concept").sort(compareByWeight).slice(0, MAX_INDEX_ENTRIES);
  const description = !concepts.length
    ? "This catalogue has no concepts."
    : `Choose one for its prerequisites, learning path and lectures.${concepts.length < report.counts.concept ? ` These are the ${concepts.length} most taught; the search finds the others.` : ""}`;
  concepts.sort((a, b) => a.name.localeCompare(b.name));
  const indexCard = createElement(
    "section.card",
    createElement(
      "ul.index",
      concepts.map((concept) => createElement("li", renderLink(concept))),
    ),
  );
  return [renderHeading("", "Concepts", description), concepts.length && indexCard];
}
