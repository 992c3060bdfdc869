// Plotly wrapper. Plotly parses HTML in strings, so traces contain only numbers.

const tooltip = document.getElementById("tooltip");
const domReady = new Promise((resolve) => document.addEventListener("DOMContentLoaded", resolve));
let disposers = [];

/** Call `onChange` initially and on each resize of `element`, until the view is disposed. */
function observeSize(element, onChange) {
  const observer = new ResizeObserver(() =>
    requestAnimationFrame(() => element.isConnected && onChange()),
  );
  observer.observe(element);
  disposers.push(() => observer.disconnect());
}

function disposeView() {
  disposers.forEach((dispose) => dispose());
  disposers = [];
  hideTooltip();
}

const hideTooltip = () => (tooltip.hidden = true);

function showTooltip(title, detail, { clientX, clientY }) {
  tooltip.replaceChildren(createElement("strong", title), createElement("small", detail));
  tooltip.hidden = false;
  tooltip.style.left = `${Math.min(clientX + 12, innerWidth - tooltip.offsetWidth - 8)}px`;
  tooltip.style.top = `${Math.min(clientY + 14, innerHeight - tooltip.offsetHeight - 8)}px`;
}

/** Load Plotly, which takes about 0.5 s. Resolves to false if `element` was removed meanwhile. */
async function loadPlotly(element) {
  // Yield, so that the rest of the view renders first.
  await domReady;
  await new Promise((resolve) => setTimeout(resolve));
  if (element.isConnected && !window.Plotly)
    document.body.append(createElement("script", document.getElementById("plotly").text));
  return element.isConnected;
}

/** Draw a scatter plot that follows the size of `element`. Call `loadPlotly` first. */
async function drawChart(element, traces, layout, config) {
  const getSize = () => ({ width: element.clientWidth, height: element.clientHeight });
  const transparent = "rgba(0,0,0,0)";
  await Plotly.newPlot(
    element,
    traces.map((trace) => ({ type: "scatter", mode: "markers", hoverinfo: "none", ...trace })),
    {
      ...getSize(),
      margin: { l: 0, r: 0, t: 0, b: 0 },
      showlegend: false,
      hovermode: "closest",
      paper_bgcolor: transparent,
      plot_bgcolor: transparent,
      ...layout,
    },
    { displayModeBar: false, showTips: false, doubleClick: false, ...config },
  );
  disposers.push(() => Plotly.purge(element));
  observeSize(element, () => {
    const { width, height } = getSize();
    if (width !== element.layout.width || height !== element.layout.height)
      Plotly.relayout(element, { width, height });
  });
  element.dataset.drawn = "";
}
