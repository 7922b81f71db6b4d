// Draws each figure, and again when its width or the reader's choice of plot changes.
function drawFigure(figure, plots) {
  const [picker, area] = [figure.querySelector("select"), figure.querySelector(".plot")];
  const title = figure.querySelector("h2").textContent;
  const save = () => saveAsSvg(area, plots.length > 1 ? `${title}, ${picker.value}` : title);
  const saving = { name: "save", title: "Save as SVG", icon: Plotly.Icons.camera, click: save };
  const config = { displaylogo: false, modeBarButtons: [[saving, "zoom2d", "pan2d", "resetScale2d"]] };

  function draw() {
    const { data, layout } = fitted(plots[picker.selectedIndex], area.clientWidth);
    Plotly.newPlot(area, data, layout, config);
    // A legend of several lines makes the figure taller, not its plot flatter.
    const extra = Math.round(area.querySelector(".legend .bg")?.getAttribute("height") ?? 0) - 30;
    if (extra > 10) Plotly.relayout(area, { height: layout.height + extra });
  }

  picker.append(...plots.map((plot) => new Option(plot.name)));
  picker.hidden = plots.length < 2;
  picker.addEventListener("change", draw);
  figure.querySelector(".save").addEventListener("click", save);
  draw();
  // The page's scroll bar may take some width too, so the window's size does not tell.
  const follow = () => area.layout.width === area.clientWidth || draw();
  new ResizeObserver(() => requestAnimationFrame(follow)).observe(area);
}

document.querySelectorAll("figure").forEach((figure, place) => drawFigure(figure, report.figures[place]));
