for (const select of document.querySelectorAll("figure select")) {
  const figure = select.closest("figure");
  const data = JSON.parse(figure.querySelector("script").textContent);
  const lines = (series) => figure.querySelectorAll(`[data-series="${series}"] path`);
  const draw = (line, steps, [zero, step]) =>
    line.setAttribute("d", steps ? "M" + steps.map((n, i) => `${data.x[i]} ${zero + n * step}`).join("L") : "");
  const show = () => {
    const sample = select.selectedIndex;
    const measured = data.measured[sample];
    draw(lines("measured")[0], measured, data.upper);
    figure.querySelectorAll("output").forEach((output, model) => {
      const error = data.errors[sample][model];
      const [upper, lower] = lines(model);
      draw(upper, error?.map((n, i) => n + measured[i]), data.upper);
      draw(lower, error, data.lower);
      output.textContent = data.scores[sample][model];
    });
  };
  select.addEventListener("change", show);
  show();
}
