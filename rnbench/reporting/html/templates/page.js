// The script of every page: it draws the charts, filters the lookup tables, and prepares the page for printing.
// frame.py renders this file as a Jinja template, and joins it with viewer.js into one module.

const EMBED_OPTIONS = {
  // Vega interprets its expressions instead of compiling them, so the Content Security Policy need not allow `eval`.
  ast: true,
  actions: false,
  renderer: "svg",
  logLevel: 1, // Errors only.
  config: {{ theme | tojson }},
};
// A chart is drawn when it comes this near to the screen. A larger margin draws more charts that are never seen.
const DRAWING_MARGIN = "400px";

function selectAll(selector, root = document) {
  return [...root.querySelectorAll(selector)];
}

/** Return the JSON data in the script element inside an element. */
function embeddedData(element) {
  return JSON.parse(element.querySelector("script").textContent);
}

/** Draw a Vega-Lite chart as wide as the element `plot`, and keep its Vega view as `plot.vegaView`. */
async function drawChart(plot, spec, parameterOverrides = {}) {
  const width = plot.clientWidth;
  const overrides = { ...parameterOverrides, room: width };
  const params = spec.params.map(({ name, value }) => ({ name, value: overrides[name] ?? value }));
  plot.vegaView?.finalize();
  const result = await vegaEmbed(plot, { ...spec, params, width }, EMBED_OPTIONS);
  plot.vegaView = result.view;
}

// Drawing is asynchronous. All jobs wait in one queue, so that none meets a chart that is half drawn.
let queue = Promise.resolve();

function enqueue(job) {
  queue = queue.then(job).catch(reportError);
}

// By element: the function that draws it, and its width in pixels when it was last drawn.
const drawFunctions = new Map();
const drawnWidths = new Map();

/** Draw an element, unless it is hidden or is already drawn at its present width. */
function drawIfNeeded(element) {
  enqueue(() => {
    const width = element.clientWidth;
    const isHidden = !width || element.closest("details:not([open])");
    if (isHidden || drawnWidths.get(element) === width) return;
    drawnWidths.set(element, width);
    return drawFunctions.get(element)();
  });
}

const visibilityObserver = new IntersectionObserver(
  (entries) => {
    for (const { target, isIntersecting } of entries) {
      if (isIntersecting) drawIfNeeded(target);
    }
  },
  { rootMargin: DRAWING_MARGIN },
);

const resizeObserver = new ResizeObserver((entries) => {
  for (const { target } of entries) {
    if (drawnWidths.has(target)) drawIfNeeded(target);
  }
});

/** Call `draw` when an element comes near the screen, when its width changes after that, and before printing. */
function drawLazily(element, draw) {
  drawFunctions.set(element, draw);
  visibilityObserver.observe(element);
  resizeObserver.observe(element);
}

/** Make a lookup table show only the rows of the value that is chosen in its drop-down list. */
function setUpLookupTable(block) {
  const select = block.querySelector("select");
  function showChosenRows() {
    for (const row of selectAll("tbody tr", block)) row.hidden = row.dataset.of !== select.value;
  }
  select.addEventListener("change", showChosenRows);
  showChosenRows();
}

/** Open all folds, shrink wide tables to the paper, and draw every chart. The folds close again after printing. */
function prepareForPrinting() {
  const closedFolds = selectAll("details:not([open])");
  function setPrinting(isPrinting) {
    document.body.classList.toggle("printing", isPrinting);
    for (const fold of closedFolds) fold.open = isPrinting;
  }
  setPrinting(true);
  for (const scroller of selectAll(".scroll")) {
    scroller.style.setProperty("--fit", scroller.clientWidth / scroller.scrollWidth);
  }
  for (const element of drawFunctions.keys()) drawIfNeeded(element);
  addEventListener("afterprint", () => setPrinting(false), { once: true });
}

for (const plot of selectAll(".panels .plot")) drawLazily(plot, () => drawChart(plot, embeddedData(plot.parentNode)));
for (const block of selectAll(".lookup")) setUpLookupTable(block);
addEventListener("beforeprint", prepareForPrinting);
