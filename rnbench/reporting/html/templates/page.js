// With `ast`, Vega interprets its expressions, so that the page's policy need not allow `eval`. Level 1 logs only errors.
const OPTIONS = { ast: true, actions: false, renderer: "svg", logLevel: 1, config: {{ theme | tojson }} };
const all = (selector, within = document) => [...within.querySelectorAll(selector)];
const dataIn = (element) => JSON.parse(element.querySelector("script").textContent);

async function embed(plot, spec, given = {}) {
  const values = { ...given, room: plot.clientWidth };
  const params = spec.params.map(({ name, value }) => ({ name, value: values[name] ?? value }));
  plot.view?.finalize();
  plot.view = (await vegaEmbed(plot, { ...spec, params, width: values.room }, OPTIONS)).view;
}

// An element is drawn when it nears the screen, when its width changes, and for print.
const painters = new Map();
let queue = Promise.resolve();
const inTurn = (job) => (queue = queue.then(job).catch(reportError));

function paint(element) {
  inTurn(() => {
    if (!element.clientWidth || element.closest("details:not([open])")) return;
    if (element.paintedAt === element.clientWidth) return;
    element.paintedAt = element.clientWidth;
    return painters.get(element)();
  });
}

const nearing = new IntersectionObserver(
  (entries) => entries.forEach((entry) => entry.isIntersecting && paint(entry.target)),
  { rootMargin: "400px" },
);
const resizing = new ResizeObserver((entries) => entries.forEach(({ target }) => target.paintedAt && paint(target)));

function whenSeen(element, painter) {
  painters.set(element, painter);
  nearing.observe(element);
  resizing.observe(element);
}

for (const plot of all(".panels .plot")) whenSeen(plot, () => embed(plot, dataIn(plot.parentNode)));

for (const lookup of all(".lookup")) {
  const select = lookup.querySelector("select");
  const show = () => all("tbody tr", lookup).forEach((row) => (row.hidden = row.dataset.of !== select.value));
  select.addEventListener("change", show);
  show();
}

addEventListener("beforeprint", () => {
  const folded = all("details:not([open])");
  const printing = (on) => {
    document.body.classList.toggle("printing", on);
    folded.forEach((details) => (details.open = on));
  };
  printing(true);
  for (const { style, scrollWidth, clientWidth } of all(".scroll")) style.setProperty("--fit", clientWidth / scrollWidth);
  [...painters.keys()].forEach(paint);
  addEventListener("afterprint", () => printing(false), { once: true });
});
