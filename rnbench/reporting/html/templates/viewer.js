
// The interactive spectrum viewer. viewer.py prepares its data, and the macro Viewer in blocks.html has its elements.
// A case is one set of curves that the reader can choose. A view is one way to show it, such as in third octaves.
// A curve is an array with one value for each frequency of the view, or null if the case lacks that curve.
// This file follows page.js in one module, and calls its functions.

// A drag must be longer than this to zoom, in pixels. Anything shorter counts as a click or a tap.
const MIN_DRAG_PIXELS = 15;

/** Decode the result of `_encode_curve` in viewer.py: value = minimum + step * code, with little-endian 16-bit codes. */
function decodeCurve([minimum, step, base64]) {
  const bytes = atob(base64);
  return Array.from({ length: bytes.length / 2 }, (_, line) => {
    const code = bytes.charCodeAt(2 * line) + 256 * bytes.charCodeAt(2 * line + 1);
    return minimum + step * code;
  });
}

/** Return 10 log10(sum(10^(level / 10))) for levels in dB. The highest level is factored out, against overflow. */
function powerSum(levels) {
  const highest = levels[indexOfMaximum(levels)];
  const relativePower = levels.reduce((sum, level) => sum + 10 ** ((level - highest) / 10), 0);
  return highest + 10 * Math.log10(relativePower);
}

/** Convert a spectrum to a view. Each entry of `view.sums` has a first line, and the dB to add to each line from there. */
function applyView(spectrum, view) {
  if (!view.sums) return spectrum;
  return view.sums.map(([firstLine, gains]) => powerSum(gains.map((gain, offset) => spectrum[firstLine + offset] + gain)));
}

function indexOfMaximum(values) {
  return values.reduce((best, value, index) => (value > values[best] ? index : best), 0);
}

function rootMeanSquare(values) {
  return Math.sqrt(values.reduce((sum, value) => sum + value ** 2, 0) / values.length);
}

/** Download rows of texts and numbers. Text that matches `formulaPattern` is escaped, so no spreadsheet runs it. */
function downloadCsv(fileName, rows, formulaPattern) {
  function formatCell(cell) {
    if (typeof cell !== "string") return cell;
    const escaped = cell.replace(new RegExp(formulaPattern, "g"), "$1'").replaceAll('"', '""');
    return `"${escaped}"`;
  }
  const lines = rows.map((row) => row.map(formatCell).join(",") + "\r\n");
  const byteOrderMark = "\ufeff"; // Tells spreadsheets that the file is in UTF-8.
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([byteOrderMark, ...lines], { type: "text/csv" }));
  link.download = fileName;
  link.click();
}

class Viewer {
  chosenCase;
  view;
  // The labels and the curves of the chosen case in the chosen view.
  labels;
  curves;
  // The indices of the first and the last frequency that are drawn.
  firstLine;
  lastLine;
  // The frequency of the cursor, and that at which the reader began to drag, in Hz.
  cursorHz;
  dragStartHz = null;

  constructor(figure) {
    this.figure = figure;
    this.data = embeddedData(figure);
    this.controls = figure.querySelector("form").elements;
    this.selectors = selectAll(".choice", figure);
    // The panel of the curves and, in some viewers, that of their differences from the first curve.
    this.panels = selectAll(".plot", figure);
    this.slider = figure.querySelector("[type=range]");
    // One row for each curve, with its check box and its readings.
    this.readoutRows = selectAll("tbody tr", figure);
  }

  start() {
    for (const panel of this.panels) this.listenToPointer(panel);
    this.listenToControls();
    this.listenToTableLinks();
    this.chooseCase(this.data.cases[this.data.start].path);
    drawLazily(this.figure, () => this.draw());
  }

  /** Fill the drop-down lists. Each offers what the lists before it allow, and shows the wanted name if it has it. */
  chooseCase(wantedPath) {
    let candidates = this.data.cases;
    for (const [level, select] of this.selectors.entries()) {
      const names = [...new Set(candidates.map(({ path }) => path[level]))];
      select.replaceChildren(...names.map((name) => new Option(name, name, false, name === wantedPath[level])));
      // A list that always repeats the one before it is hidden, as when each run has the name of its build.
      select.parentNode.hidden = this.data.cases.every(({ path }) => path[level] === path[level - 1]);
      candidates = candidates.filter(({ path }) => path[level] === select.value);
    }
    this.chosenCase = candidates[0];
  }

  nearestLine(hertz) {
    return indexOfMaximum(this.view.freq.map((frequency) => -Math.abs(frequency - hertz)));
  }

  /** Return a curve minus the first curve, or null if either is missing. */
  differenceFromFirst(curve) {
    const reference = this.curves[0];
    if (!curve || !reference) return null;
    return curve.map((value, line) => value - reference[line]);
  }

  /** Draw the panels and the readings for the present state of the controls. */
  async draw() {
    this.view = this.data.views[this.controls.view.selectedIndex];
    this.labels = this.chosenCase.labels ?? this.data.labels;
    this.curves = this.chosenCase.curves.map((encoded) => encoded && applyView(decodeCurve(encoded), this.view));
    this.updateFrequencyRange();
    await this.drawPanel(0, this.curves);
    if (this.panels.length > 1) {
      const differences = this.curves.map((curve) => this.differenceFromFirst(curve));
      await this.drawPanel(1, differences);
    }
    // The cursor starts at the highest peak of the first curve that exists.
    this.cursorHz ??= this.view.freq[indexOfMaximum(this.curves.find(Boolean))];
    await this.moveCursor(this.cursorHz);
  }

  /** Read the range to draw from the two number fields. It has at least two lines, if the view has that many. */
  updateFrequencyRange() {
    const { from, to } = this.controls;
    const endLine = this.view.freq.length - 1;
    const fromLine = from.value ? this.nearestLine(from.value) : 0;
    const toLine = to.value ? this.nearestLine(to.value) : endLine;
    this.firstLine = Math.max(0, Math.min(fromLine, toLine, endLine - 1));
    this.lastLine = Math.min(endLine, Math.max(fromLine, toLine, this.firstLine + 1));
    from.placeholder = this.view.freq[0];
    to.placeholder = this.view.freq[endLine];
    this.slider.min = this.firstLine;
    this.slider.max = this.lastLine;
  }

  /** Draw the ticked curves. charts/lines.py describes the table `curves` and the parameter `along`. */
  drawPanel(panelIndex, curves) {
    const withinRange = (values) => values.slice(this.firstLine, this.lastLine + 1);
    const records = [];
    for (const [index, curve] of curves.entries()) {
      const isShown = curve && this.readoutRows[index].querySelector("input").checked;
      if (isShown) records.push({ key: index, y: withinRange(curve) });
    }
    const emptySpec = this.view.specs[panelIndex];
    const spec = { ...emptySpec, datasets: { ...emptySpec.datasets, curves: records } };
    return drawChart(this.panels[panelIndex], spec, { along: withinRange(this.view.freq) });
  }

  /** Move the cursor to the drawn line that is nearest to a frequency, and show the readings there. */
  async moveCursor(hertz) {
    const line = Math.min(this.lastLine, Math.max(this.firstLine, this.nearestLine(hertz)));
    this.cursorHz = this.view.freq[line];
    const frequencyText = `${this.cursorHz} Hz`;
    this.slider.value = line;
    this.slider.ariaValueText = frequencyText;
    this.figure.querySelector("output").textContent = frequencyText;
    this.figure.querySelector("thead .number").textContent = this.view.label;
    for (const [curveIndex, row] of this.readoutRows.entries()) {
      row.hidden = curveIndex >= this.labels.length;
      row.querySelector("span").textContent = this.labels[curveIndex];
      const readings = this.readings(curveIndex, line);
      for (const [column, cell] of selectAll("td", row).entries()) cell.textContent = readings[column] ?? "";
    }
    for (const panel of this.panels) {
      await panel.vegaView.signal("pointer", this.cursorHz).signal("anchor", this.dragStartHz).runAsync();
    }
  }

  /** Return the texts of a curve's cells: its value at a line, its difference there, and its RMS difference. */
  readings(curveIndex, line) {
    const curve = this.curves[curveIndex];
    if (!curve) return ["none"];
    const value = this.formatNumber(curve[line]);
    const hasDifferenceCells = curveIndex > 0 && this.panels.length > 1;
    const differences = hasDifferenceCells && this.differenceFromFirst(curve);
    if (!differences) return [value];
    return [value, this.formatNumber(differences[line], "exceptZero"), this.formatNumber(rootMeanSquare(differences))];
  }

  formatNumber(value, signDisplay = "negative") {
    return value.toLocaleString("en", {
      minimumFractionDigits: this.data.decimals,
      maximumFractionDigits: this.data.decimals,
      useGrouping: false,
      signDisplay,
    });
  }

  /** Draw a range of frequencies in Hz. Without arguments, the whole range is drawn. */
  zoom(fromHz = "", toHz = "") {
    this.controls.from.value = fromHz;
    this.controls.to.value = toHz;
    return this.draw();
  }

  /** Download every curve of the chosen case in the chosen view, whether it is ticked or not. */
  downloadCurves() {
    const { data, view, curves } = this;
    const curveIndices = [...curves.keys()].filter((index) => curves[index]);
    const headings = ["Frequency, Hz", ...curveIndices.map((index) => `${this.labels[index]}: ${view.label}`)];
    const rows = view.freq.map((hertz, line) => {
      const values = curveIndices.map((index) => Number(curves[index][line].toFixed(data.decimals + 1)));
      return [hertz, ...values];
    });
    const description = [data.name, ...new Set(this.chosenCase.path), this.controls.view.value, data.caveat].join(" ");
    const words = description.match(/[\p{L}\p{N}]+/gu);
    downloadCsv(`${words.join("-")}.csv`, [headings, ...rows], data.formula);
  }

  /** Let the pointer move the cursor over a panel, and zoom by dragging. */
  listenToPointer(panel) {
    // Calls `handler` with the frequency under the pointer, in Hz.
    function listen(eventType, handler) {
      panel.addEventListener(eventType, (event) =>
        enqueue(() => {
          const chart = panel.vegaView;
          if (!chart) return;
          const pixels = event.clientX - panel.getBoundingClientRect().left - chart.origin()[0] - chart.padding().left;
          return handler(chart.scale("x").invert(pixels));
        }),
      );
    }
    listen("pointermove", (hertz) => this.moveCursor(hertz));
    listen("pointerdown", (hertz) => this.beginDrag(hertz));
    listen("pointerup", () => this.finishDrag(panel));
    listen("pointerleave", () => this.cancelDrag());
    listen("pointercancel", () => this.cancelDrag());
  }

  async beginDrag(hertz) {
    await this.moveCursor(hertz);
    this.dragStartHz = this.cursorHz;
  }

  finishDrag(panel) {
    const startHz = this.dragStartHz ?? this.cursorHz;
    const fromHz = Math.min(startHz, this.cursorHz);
    const toHz = Math.max(startHz, this.cursorHz);
    const toPixels = panel.vegaView.scale("x");
    if (toPixels(toHz) - toPixels(fromHz) <= MIN_DRAG_PIXELS) return this.cancelDrag();
    this.dragStartHz = null;
    return this.zoom(fromHz, toHz);
  }

  cancelDrag() {
    this.dragStartHz = null;
    return this.moveCursor(this.cursorHz);
  }

  listenToControls() {
    this.slider.addEventListener("input", () => {
      // The value is read now, because a job that is earlier in the queue may move the slider.
      const line = this.slider.valueAsNumber;
      enqueue(() => this.moveCursor(this.view.freq[line]));
    });
    this.figure.addEventListener("change", ({ target }) => {
      if (this.selectors.includes(target)) this.chooseCase(this.selectors.map((select) => select.value));
      if (target !== this.slider) enqueue(() => this.draw());
    });
    this.controls.whole.addEventListener("click", () => enqueue(() => this.zoom()));
    this.controls.csv.addEventListener("click", () => enqueue(() => this.downloadCurves()));
  }

  /** Let the links in the blocks between this viewer and the next open a case. A link's value is the case's index. */
  listenToTableLinks() {
    let block = this.figure.nextElementSibling;
    while (block && !block.matches(".viewer")) {
      block.addEventListener("click", ({ target }) => {
        if (target.matches(".link")) this.openCase(target.value);
      });
      block = block.nextElementSibling;
    }
  }

  openCase(caseIndex) {
    this.chooseCase(this.data.cases[caseIndex].path);
    enqueue(() => this.zoom());
    this.figure.scrollIntoView();
    this.selectors[0].focus({ preventScroll: true });
  }
}

for (const figure of selectAll(".viewer")) new Viewer(figure).start();
