// The words of each figure that cross its edge or one another, and the figures left with no room to plot in.
() => [...document.querySelectorAll("figure")].flatMap((figure) => {
  const frame = figure.querySelector(".plot").getBoundingClientRect();
  const words = [...figure.querySelectorAll(".main-svg text")]
    .map((text) => ({ text: text.textContent, box: text.getBoundingClientRect(), style: getComputedStyle(text) }))
    .filter(({ text, box, style }) => text && box.width && style.opacity !== "0");
  const shared = (a, b, from, to) => Math.min(a[to], b[to]) - Math.max(a[from], b[from]);
  const faults = [];
  words.forEach(({ text, box }, place) => {
    const lost = [box.width - shared(box, frame, "left", "right"), box.height - shared(box, frame, "top", "bottom")];
    if (Math.max(...lost) > 2) faults.push(`clipped: ${text}`);
    for (const other of words.slice(0, place)) {
      if (shared(box, other.box, "left", "right") > 3 && shared(box, other.box, "top", "bottom") > 3) {
        faults.push(`overlap: ${text} | ${other.text}`);
      }
    }
  });
  const plotted = figure.querySelector(".nsewdrag").getBoundingClientRect();
  if (plotted.width < 0.35 * frame.width || plotted.height < 60) faults.push("squeezed");
  return faults.map((fault) => `${figure.querySelector("h2").textContent}: ${fault}`);
})
