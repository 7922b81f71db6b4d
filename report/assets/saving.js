// Saves a figure as SVG. Plotly paints heat maps as bitmaps, which are traced here into shapes.
async function pixelsOf(image) {
  const picture = new Image();
  picture.src = image.href.baseVal;
  await picture.decode();
  const { width, height } = picture;
  const canvas = new OffscreenCanvas(width, height).getContext("2d");
  canvas.drawImage(picture, 0, 0);
  return canvas.getImageData(0, 0, width, height);
}

// One outline for each colour, made of a rectangle for each run of it along a row.
function outlines({ data, width, height }) {
  const view = new DataView(data.buffer);
  const at = (x, y) => view.getUint32(4 * (y * width + x));
  const byColour = new Map();
  for (let y = 0; y < height; y++) {
    for (let x = 0, run; x < width; x += run) {
      const colour = at(x, y);
      for (run = 1; x + run < width && at(x + run, y) === colour; ) run++;
      if (colour & 255) byColour.set(colour, `${byColour.get(colour) ?? ""}M${x} ${y}h${run}v1h-${run}z`);
    }
  }
  return byColour;
}

async function trace(image) {
  const create = (tag) => image.ownerDocument.createElementNS(image.namespaceURI, tag);
  const pixels = await pixelsOf(image);
  const [x, y, width, height] = ["x", "y", "width", "height"].map((name) => image.getAttribute(name));
  const cells = create("g");
  cells.setAttribute("transform", `translate(${x} ${y}) scale(${width / pixels.width} ${height / pixels.height})`);
  cells.setAttribute("shape-rendering", "crispEdges");
  for (const [colour, outline] of outlines(pixels)) {
    const path = cells.appendChild(create("path"));
    path.setAttribute("fill", `#${(colour >>> 8).toString(16).padStart(6, "0")}`);
    path.setAttribute("d", outline);
  }
  image.replaceWith(cells);
}

async function saveAsSvg(area, name) {
  const { width, height } = area.layout;
  const text = await Plotly.toImage(area, { format: "svg", width, height, imageDataOnly: true });
  const drawing = new DOMParser().parseFromString(text, "image/svg+xml");
  drawing.querySelector(".menulayer")?.remove();
  for (const image of drawing.querySelectorAll("image")) await trace(image);
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([new XMLSerializer().serializeToString(drawing)]));
  link.download = `${name.slice(0, 100)}.svg`;
  link.click();
}
