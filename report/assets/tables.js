// Tables that are searched, sorted and paged. Only the rows in view are in the document.
const ROWS_PER_PAGE = 15;

function numbersOf({ numbers, bytes }) {
  const text = atob(numbers);
  const raw = new Uint8Array(text.length);
  for (let place = 0; place < text.length; place++) raw[place] = text.charCodeAt(place);
  return new (bytes === 4 ? Float32Array : Float64Array)(raw.buffer);
}

function rounded(value) {
  const size = Math.abs(value);
  if (size === Infinity) return value > 0 ? "∞" : "-∞";
  if (size >= 1e9 || (size > 0 && size < 0.001)) return value.toExponential(2);
  if (Number.isInteger(value)) return String(value);
  return size < 99.95 ? value.toPrecision(3) : value.toFixed(1);
}

function readColumn(column) {
  if (column.text) {
    const values = column.text.map(String);
    const { compare } = new Intl.Collator("en", { numeric: true });
    return { values, compare, isMissing: (row) => !values[row], shown: (row) => values[row] };
  }
  const values = numbersOf(column);
  const isMissing = (row) => Number.isNaN(values[row]);
  const shown = (row) => (isMissing(row) ? "" : rounded(values[row]));
  return { values, compare: (a, b) => (a > b) - (a < b), isMissing, shown, isNumeric: true };
}

function drawTable(section, columns) {
  const part = (selector) => section.querySelector(selector);
  const headings = [...section.querySelectorAll("th")];
  const everyRow = [...columns[0].values.keys()];
  let rows = everyRow;
  let first = 0;
  let texts;

  function draw() {
    const body = part("tbody");
    const page = rows.slice(first, first + ROWS_PER_PAGE);
    body.replaceChildren();
    for (const row of page) {
      const line = body.insertRow();
      for (const column of columns) {
        const cell = line.insertCell();
        cell.textContent = cell.title = column.shown(row);
        cell.classList.toggle("number", Boolean(column.isNumeric));
        cell.classList.toggle("sentence", cell.title.length > 60 && cell.title.endsWith("."));
      }
    }
    const [from, to, all] = [first + 1, first + page.length, rows.length].map((n) => n.toLocaleString("en"));
    part("[role=status]").textContent = page.length ? `Rows ${from}–${to} of ${all}` : "No rows";
    part(".previous").disabled = first === 0;
    part(".next").disabled = first + ROWS_PER_PAGE >= rows.length;
  }

  function search() {
    const words = part("input").value.toLowerCase().split(/\s+/).filter(Boolean);
    const searched = columns.filter((column) => !column.isNumeric);
    const textOf = (_, row) => searched.map((column) => column.values[row]).join(" ").toLowerCase();
    if (words.length) texts ??= everyRow.map(textOf);
    rows = everyRow.filter((row) => words.every((word) => texts[row].includes(word)));
    first = 0;
    draw();
  }

  function sortBy(heading, { values, compare, isMissing }) {
    const sign = heading.ariaSort === "ascending" ? -1 : 1;
    for (const other of headings) other.ariaSort = null;
    heading.ariaSort = sign > 0 ? "ascending" : "descending";
    everyRow.sort((a, b) => isMissing(a) - isMissing(b) || sign * compare(values[a], values[b]));
    search();
  }

  headings.forEach((heading, place) => {
    heading.classList.toggle("number", Boolean(columns[place].isNumeric));
    heading.firstChild.addEventListener("click", () => sortBy(heading, columns[place]));
  });
  for (const [selector, step] of [[".previous", -ROWS_PER_PAGE], [".next", ROWS_PER_PAGE]]) {
    part(selector).addEventListener("click", () => {
      first += step;
      draw();
    });
  }
  part("input").addEventListener("input", search);
  section.classList.toggle("short", everyRow.length > 0 && everyRow.length <= ROWS_PER_PAGE);
  draw();
}

document.querySelectorAll("section.table").forEach((section, place) => {
  drawTable(section, report.tables[place].map(readColumn));
});
