// Course views.

function renderCourseIndex() {
  const cards = getVisibleNodes("course").map((course) => {
    const count = Object.keys(FINDING_KINDS).flatMap((kind) => getFindings(kind, course)).length;
    const mainConcepts = course.timeline
      .map((row) => nodes[row.concept])
      .filter((node) => node.position)
      .sort(compareByWeight);
    return renderCard(
      renderLink(course),
      renderNote(
        formatCount(course.lectures.length, "lecture"),
        count && ` · ${formatCount(count, "finding")}`,
      ),
      createElement(
        "p",
        joinItems(mainConcepts.slice(0, 5).map((node) => createElement("bdi", node.name))),
      ),
    );
  });
  const description = cards.length
    ? "Choose one to see which concepts it teaches when."
    : "This catalogue has no courses.";
  return [renderHeading("", "Courses", description), createElement("div.tiles", cards)];
}

/** Group consecutive lectures by module. `start` is the index of a group's first lecture. */
function groupLecturesByModule(course) {
  const modules = [];
  course.lectures.forEach((nodeKey, index) => {
    if (nodes[nodeKey].module !== modules.at(-1)?.title)
      modules.push({ title: nodes[nodeKey].module, start: index, lectures: [] });
    modules.at(-1).lectures.push(nodes[nodeKey]);
  });
  return modules;
}

function renderCourseView(course) {
  const modules = groupLecturesByModule(course);
  const kinds = Object.keys(FINDING_KINDS).filter((kind) => getFindings(kind, course).length);
  const outline = modules.map(({ title, start, lectures }, index) => {
    const entries = lectures.map((lecture) =>
      createElement(
        "li",
        renderLink(lecture),
        createElement(
          "small",
          joinItems(lecture.concepts.slice(0, 4).map((nodeKey) => nodes[nodeKey].name)),
        ),
      ),
    );
    const summary = createElement(
      "summary",
      createElement("bdi", `${index + 1}. ${title || "Lectures"}`),
      createElement("span.figure", formatCount(lectures.length, "lecture")),
    );
    return createElement(
      "details",
      modules.length > 1 ? {} : { open: "" },
      summary,
      createElement("ol", { start: start + 1 }, entries),
    );
  });
  return [
    renderHeading(
      `Course · ${formatCount(course.lectures.length, "lecture")}`,
      formatName(course),
      course.text,
      renderMapButton(course),
    ),
    course.timeline.length &&
      renderCard("Which concepts are taught when", renderTimeline(course, modules)),
    createElement(
      "div.two-columns",
      createElement("section.card.outline", createElement("h2", "Outline"), outline),
      createElement(
        "div",
        kinds.length
          ? kinds.map((kind) => renderFindingsCard(kind, course))
          : renderCard("Findings", renderNote("Nothing was found in this course.")),
      ),
    ),
  ];
}

async function drawTimeline(plot, traces, layout, firstLecture) {
  if (!(await loadPlotly(plot))) return;
  await drawChart(
    plot,
    traces.map((trace) => ({ ...trace, cliponaxis: false })),
    layout,
  );
  plot.on("plotly_click", ({ points }) => navigateTo(getNodeHash(nodes[points[0].customdata[1]])));
  plot.on("plotly_unhover", hideTooltip);
  plot.on("plotly_hover", ({ points, event }) => {
    const [concept, lecture, mentionCount] = points[0].customdata;
    const title = `${lecture - firstLecture + 1}. ${formatName(nodes[lecture])}`;
    showTooltip(title, `${formatCount(mentionCount, "mention")} of ${nodes[concept].name}`, event);
  });
}

/** Hide each of `labels`, which run from left to right, that would touch the last one shown. */
function hideOverlappingLabels(labels) {
  let end = -Infinity;
  for (const label of labels) {
    const { left, right } = label.getBoundingClientRect();
    label.style.visibility = left < end ? "hidden" : "";
    if (left >= end) end = right + 4;
  }
}

function renderTimeline(course, modules) {
  const [first, count, rows] = [course.lectures[0], course.lectures.length, course.timeline];
  const earlyUses = new Set(
    getFindings("early", course).map((use) => `${use.concept} ${use.used_in}`),
  );
  const markers = rows.flatMap(({ concept, taught, mentions }, row) =>
    mentions.map(([lecture, mentionCount]) => {
      const kind =
        lecture === taught ? "taught" : earlyUses.has(`${concept} ${lecture}`) ? "early" : "named";
      return { concept, lecture, mentionCount, row, kind };
    }),
  );
  const maxMentions = Math.max(...markers.map((marker) => marker.mentionCount));
  const traces = Object.entries({ named: "#9db4e4", taught: "#1f4bb0", early: "#d9730d" }).map(
    ([kind, color]) => {
      const selected = markers.filter((marker) => marker.kind === kind);
      const size = selected.map((marker) =>
        kind === "named" ? 4 + 8 * Math.sqrt(marker.mentionCount / maxMentions) : 12,
      );
      return {
        x: selected.map((marker) => marker.lecture - first),
        y: selected.map((marker) => marker.row),
        customdata: selected.map((marker) => [marker.concept, marker.lecture, marker.mentionCount]),
        marker: {
          color,
          size,
          opacity: 1,
          line: { width: 0 },
          symbol: kind === "early" ? "triangle-up" : "circle",
        },
      };
    },
  );
  const plot = createElement("div.plot", { "aria-hidden": true });
  const layout = {
    xaxis: { range: [-0.5, count - 0.5], visible: false, fixedrange: true },
    yaxis: { range: [rows.length - 0.5, -0.5], visible: false, fixedrange: true },
    dragmode: false,
  };
  drawTimeline(plot, traces, layout, first);
  const bands = modules.map(({ title, lectures }, index) =>
    createElement(
      "div",
      { style: `flex: ${lectures.length}`, title },
      createElement("span", `${index + 1}`, createElement("bdi", ` ${title}`)),
    ),
  );
  observeSize(plot, () => hideOverlappingLabels(bands.map((band) => band.firstChild)));
  const names = rows.map(({ concept, taught }) =>
    createElement(
      "li",
      renderLink(nodes[concept]),
      createElement(
        "span.visually-hidden",
        taught ? `, taught in ${formatName(nodes[taught])}` : ", only named",
      ),
    ),
  );
  return [
    createElement(
      "p.legend",
      createElement("span.taught", "first taught"),
      createElement("span.named", "named; larger if often"),
      earlyUses.size && createElement("span.too-early", "used too early"),
    ),
    createElement(
      "div.timeline",
      createElement("ol", names),
      createElement("div.field", createElement("div.bands", { "aria-hidden": true }, bands), plot),
    ),
    renderNote("The course's main concepts. Lectures run from left to right, in numbered modules."),
  ];
}
