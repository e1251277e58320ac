
function unpacked([low, step, text]) {
  const bytes = atob(text);
  const steps = (line) => bytes.charCodeAt(2 * line) + 256 * bytes.charCodeAt(2 * line + 1);
  return Array.from({ length: bytes.length / 2 }, (_, line) => low + step * steps(line));
}

function powerSum(levels) {
  const top = levels.reduce((a, b) => Math.max(a, b));
  return top + 10 * Math.log10(levels.reduce((sum, level) => sum + 10 ** ((level - top) / 10), 0));
}

function download(name, rows, formula) {
  const quoted = (text) => `"${text.replace(new RegExp(formula, "g"), "$1'").replaceAll('"', '""')}"`;
  const lines = rows.map((row) => row.map((cell) => (typeof cell === "string" ? quoted(cell) : cell)) + "\r\n");
  const href = URL.createObjectURL(new Blob(["\ufeff", ...lines], { type: "text/csv" }));
  Object.assign(document.createElement("a"), { href, download: name }).click();
}

function viewer(figure) {
  const data = dataIn(figure);
  const form = figure.querySelector("form").elements;
  const [choices, plots, rows] = [".choice", ".plot", "tbody tr"].map((selector) => all(selector, figure));
  const slider = figure.querySelector("[type=range]");
  const ticked = (key) => rows[key].querySelector("input").checked;
  // `curves` are those of the chosen case in the chosen view, and the lines from `first` to `last` are drawn.
  let chosen, view, labels, curves, first, last, cursor, anchor = null;

  // Each list offers what the lists before it leave, and keeps its choice if it can.
  function choose(wanted) {
    let left = data.cases;
    choices.forEach((select, level) => {
      const names = [...new Set(left.map((each) => each.path[level]))];
      select.replaceChildren(...names.map((name) => new Option(name, name, false, name === wanted[level])));
      select.parentNode.hidden = data.cases.every((each) => each.path[level] === each.path[level - 1]);
      left = left.filter((each) => each.path[level] === select.value);
    });
    chosen = left[0];
  }

  const nearest = (hertz) => view.freq.reduce((a, f, b) => (Math.abs(f - hertz) < Math.abs(view.freq[a] - hertz) ? b : a), 0);
  const less = (curve) => curves[0] && curve?.map((value, line) => value - curves[0][line]);

  async function draw() {
    view = data.views[form.view.selectedIndex];
    labels = chosen.labels ?? data.labels;
    curves = chosen.curves.map((packed) => {
      const own = packed && unpacked(packed);
      if (!own || !view.sums) return own;
      return view.sums.map(([start, gains]) => powerSum(gains.map((gain, line) => own[start + line] + gain)));
    });
    const end = view.freq.length - 1;
    const edges = [form.from.value ? nearest(form.from.value) : 0, form.to.value ? nearest(form.to.value) : end];
    first = Math.max(0, Math.min(...edges, end - 1));
    last = Math.min(end, Math.max(...edges, first + 1));
    [form.from.placeholder, form.to.placeholder] = [view.freq[0], view.freq[end]];
    Object.assign(slider, { min: first, max: last });
    const within = (values) => values.slice(first, last + 1);
    for (const [place, spec] of view.specs.entries()) {
      const drawn = (place ? curves.map(less) : curves).flatMap((y, key) => (y && ticked(key) ? { key, y: within(y) } : []));
      await embed(plots[place], { ...spec, datasets: { ...spec.datasets, curves: drawn } }, { along: within(view.freq) });
    }
    const top = curves.find(Boolean);
    await read(cursor ?? view.freq[top.reduce((a, value, b) => (value > top[a] ? b : a), 0)]);
  }

  async function read(hertz) {
    const line = Math.min(last, Math.max(first, nearest(hertz)));
    const number = (value, signDisplay = "negative") =>
      value.toLocaleString("en", { minimumFractionDigits: data.decimals, maximumFractionDigits: data.decimals, useGrouping: false, signDisplay });
    cursor = view.freq[line];
    slider.value = line;
    figure.querySelector("output").textContent = slider.ariaValueText = `${cursor} Hz`;
    figure.querySelector("thead .number").textContent = view.label;
    rows.forEach((row, key) => {
      const texts = [curves[key] ? number(curves[key][line]) : "none"];
      if (key && curves[key] && curves[0] && plots[1]) {
        const errors = less(curves[key]);
        const rms = Math.sqrt(errors.reduce((sum, error) => sum + error ** 2, 0) / errors.length);
        texts.push(number(errors[line], "exceptZero"), number(rms));
      }
      row.hidden = key >= labels.length;
      row.querySelector("span").textContent = labels[key];
      all("td", row).forEach((cell, place) => (cell.textContent = texts[place] ?? ""));
    });
    for (const plot of plots) await plot.view.signal("pointer", cursor).signal("anchor", anchor).runAsync();
  }

  function zoom(from, to) {
    [form.from.value, form.to.value] = [from, to];
    return draw();
  }

  for (const plot of plots) {
    const on = (type, job) =>
      plot.addEventListener(type, (event) =>
        inTurn(() => {
          if (!plot.view) return;
          const x = event.clientX - plot.getBoundingClientRect().left - plot.view.origin()[0] - plot.view.padding().left;
          return job(plot.view.scale("x").invert(x), event);
        }),
      );
    on("pointermove", read);
    on("pointerdown", async (hertz) => {
      await read(hertz);
      anchor = cursor;
    });
    on("pointerup", () => {
      const ends = [anchor ?? cursor, cursor].sort((a, b) => a - b);
      anchor = null;
      const dragged = plot.view.scale("x")(ends[1]) - plot.view.scale("x")(ends[0]);
      return dragged > 15 ? zoom(...ends) : read(cursor);
    });
    for (const type of ["pointerleave", "pointercancel"]) on(type, () => ((anchor = null), read(cursor)));
  }
  slider.addEventListener("input", () => {
    const line = slider.valueAsNumber;
    inTurn(() => read(view.freq[line]));
  });
  figure.addEventListener("change", ({ target }) => {
    if (choices.includes(target)) choose(choices.map((select) => select.value));
    if (target !== slider) inTurn(draw);
  });
  form.whole.addEventListener("click", () => inTurn(() => zoom("", "")));
  form.csv.addEventListener("click", () =>
    inTurn(() => {
      const keys = [...curves.keys()].filter((key) => curves[key]);
      const headings = ["Frequency, Hz", ...keys.map((key) => `${labels[key]}: ${view.label}`)];
      const lines = view.freq.map((hertz, line) => [hertz, ...keys.map((key) => +curves[key][line].toFixed(data.decimals + 1))]);
      const name = [data.name, ...new Set(chosen.path), form.view.value, data.stamp].join(" ");
      download(`${name.match(/[\p{L}\p{N}]+/gu).join("-")}.csv`, [headings, ...lines], data.formula);
    }),
  );
  for (let next = figure.nextElementSibling; next?.matches(":not(.viewer)"); next = next.nextElementSibling) {
    next.addEventListener("click", ({ target }) => {
      if (!target.matches(".link")) return;
      choose(data.cases[target.value].path);
      inTurn(() => zoom("", ""));
      figure.scrollIntoView();
      choices[0].focus({ preventScroll: true });
    });
  }
  choose(data.cases[data.start].path);
  whenSeen(figure, draw);
}

all(".viewer").forEach(viewer);
