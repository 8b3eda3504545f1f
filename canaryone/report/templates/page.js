// The theme, sortable tables, and helpers for the scripts that follow. Text enters the page only as text nodes.

const byId = (id) => document.getElementById(id);
const readJson = (id) => JSON.parse(byId(id).textContent);
const collator = new Intl.Collator("en", { numeric: true });

const CONTROLS = /[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069]/g;

function visible(text) {
  const spelled = (found) => {
    const code = found.charCodeAt(0);
    return code < 256 ? `\\x${code.toString(16).padStart(2, "0")}` : `\\u${code.toString(16)}`;
  };
  return text.replace(/\r\n?/g, "\n").replace(CONTROLS, spelled);
}

/** `make("p.quiet", ...children)`. Children that are false, null or empty are left out. */
function make(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  for (const child of children.flat(2)) {
    if (child) element.append(typeof child === "string" ? visible(child) : child);
  }
  return element;
}

/** Unknown values go last in either direction. */
function ordering(key, direction) {
  return (first, second) => {
    const [a, b] = [key(first), key(second)];
    if (a === null || b === null) return (a === null) - (b === null);
    return direction * (typeof a === "number" ? a - b : collator.compare(a, b));
  };
}

function onSort(table, sort) {
  const heads = [...table.tHead.rows[0].cells];
  for (const head of heads) {
    head.querySelector("button")?.addEventListener("click", () => {
      const descending = head.getAttribute("aria-sort") === "ascending";
      for (const other of heads) other.removeAttribute("aria-sort");
      head.setAttribute("aria-sort", descending ? "descending" : "ascending");
      sort(head.cellIndex, descending ? -1 : 1);
    });
  }
}

for (const table of document.querySelectorAll("table.sortable")) {
  onSort(table, (column, direction) => {
    const key = (row) => {
      const { dataset, textContent } = row.cells[column];
      if (dataset.sort === undefined) return textContent;
      return dataset.sort === "" ? null : Number(dataset.sort);
    };
    table.tBodies[0].append(...[...table.tBodies[0].rows].sort(ordering(key, direction)));
  });
}

byId("theme").addEventListener("click", () => {
  const { dataset } = document.documentElement;
  const dark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = dark ? "light" : "dark";
});
