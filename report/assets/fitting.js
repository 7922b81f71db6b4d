// Fits a plot's words to the width that it has: long names are cut in the middle, and crowded ones hidden.
const LINE = 12.5; // pixels
const LONGEST_UPRIGHT = 120;
const ruler = new OffscreenCanvas(1, 1).getContext("2d");

function lengthOf(text, size) {
  ruler.font = `${size}px Arial, Helvetica, sans-serif`;
  return ruler.measureText(text.replace(/&#?\w+;/g, "+")).width;
}

function shortened(text, pixels, size = 12) {
  if (text.length * size <= pixels || lengthOf(text, size) <= pixels) return text;
  const letters = text.match(/&#?\w+;|./gsu); // Labels come escaped, and an entity is one letter.
  for (let kept = Math.floor((letters.length * pixels) / lengthOf(text, size)); ; kept--) {
    const tail = Math.ceil(kept * 0.35);
    const cut = `${letters.slice(0, kept - tail).join("")}…${letters.slice(letters.length - tail).join("")}`;
    if (kept <= 4 || lengthOf(cut, size) <= pixels) return cut;
  }
}

function fitTitle({ title }, pixels) {
  if (!title || lengthOf(title.text, 13) <= pixels) return;
  const lines = (title.text.match(/^(.{8,30}?,) (.+)$/) ?? title.text.match(/^(.{7,}?) (.+)$/))?.slice(1) ?? [title.text];
  title.text = lines.map((line) => shortened(line, pixels, 13)).join("<br>");
}

// Returns the margin that the names take. `room` is the length of the axis.
function fitNames(axis, room, longest) {
  if (!axis.ticktext) return 0;
  axis.showticklabels = axis.ticktext.length * LINE <= room;
  if (!axis.showticklabels) return 0;
  axis.ticktext = axis.ticktext.map((name) => shortened(name, longest, 11));
  return Math.max(...axis.ticktext.map((name) => lengthOf(name, 11)));
}

// A heat map shares its height with trees and strips, and has wider margins above and below.
function fitUpright(axis, height, width) {
  if (!axis.domain) return fitNames(axis, height - 80, 0.42 * width);
  return fitNames(axis, (height - 200) * (axis.domain[1] - axis.domain[0]), Math.min(220, 0.42 * width));
}

// An axis that must name every category shows as many of the first as it can.
function fitCategories(axis, room) {
  const [names, fitting] = [axis.categoryarray, Math.floor(room / LINE)];
  axis.labelalias = Object.fromEntries(names.map((name) => [name, shortened(name, LONGEST_UPRIGHT, 11)]));
  if (names.length > fitting) axis.range = [-0.5, fitting - 0.5];
}

function fitHover(trace, layout, width) {
  const fit = (names) => names.map((name) => shortened(name, 0.6 * width, 13));
  if (trace.type !== "heatmap") {
    for (const key of ["text", "hovertext"]) trace[key] &&= fit(trace[key]);
    return;
  }
  // The names would otherwise be those of the axes, which are cut much shorter.
  const rows = fit(layout[`yaxis${trace.yaxis?.slice(1) ?? ""}`].ticktext);
  const columns = fit(layout.xaxis.ticktext);
  trace.text &&= trace.text.map(fit);
  trace.customdata = rows.map((row) => columns.map((column) => [column, row]));
  trace.hovertemplate = trace.hovertemplate.replace("%{x}", "%{customdata[0]}").replace("%{y}", "%{customdata[1]}");
}

function fitted(plot, width) {
  const { data, layout } = structuredClone(plot);
  for (const trace of data) {
    fitHover(trace, layout, width);
    trace.name &&= shortened(trace.name, Math.min(340, width - 60));
  }
  for (const note of layout.annotations ?? []) note.text = shortened(note.text, 0.25 * width, 11);
  const upright = Object.entries(layout).flatMap(([name, axis]) => (name.startsWith("yaxis") ? [axis] : []));
  const margin = Math.max(...upright.map((axis) => fitUpright(axis, layout.height, width)));
  const { xaxis, yaxis } = layout;
  const room = (width - Math.max(65, margin + 25)) * (1 - (xaxis.domain?.[0] ?? 0));
  fitNames(xaxis, room, LONGEST_UPRIGHT);
  if (xaxis.categoryarray) fitCategories(xaxis, room);
  if (xaxis.ticktext || xaxis.type === "category") xaxis.autotickangles = [0, 90];
  fitTitle(xaxis, room);
  fitTitle(yaxis, layout.height - 110);
  return { data, layout: { ...layout, width } };
}
