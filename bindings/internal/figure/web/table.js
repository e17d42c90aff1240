// A table that sorts by any column, and whose rows may open.

import { bar, button, html, tint } from "./core.js";

/**
 * @typedef {{text: string, tone?: string, key?: string, bar?: number, shade?: number, opens?: string}} Cell
 * @typedef {object} Table
 * @property {string} caption
 * @property {string[]} header
 * @property {boolean[]} right
 * @property {Cell[][]} rows
 * @property {boolean} folded
 * @property {boolean} sorts
 * @property {[string, string][]} sources what a cell that opens shows, by that cell's text
 */

const collator = new Intl.Collator("en", { numeric: true });

/** NaN is the worst of errors, so it ranks with the largest. @param {Cell} cell */
function sortNumber(cell) {
  const text = cell.key ?? cell.text;
  return text === "NaN" ? Infinity : Number(text.replace(/Inf$/, "Infinity") || "none");
}

/** Numbers come after any text, so that empty cells do not head the largest. @param {Cell} a @param {Cell} b */
function compareCells(a, b) {
  const [x, y] = [sortNumber(a), sortNumber(b)];
  if (Number.isNaN(x) || Number.isNaN(y)) {
    return Number(Number.isNaN(y)) - Number(Number.isNaN(x)) || collator.compare(a.text, b.text);
  }
  return Number(x > y) - Number(x < y);
}

/** @param {Cell[]} cells @param {Table} data @returns {HTMLElement[]} the row, and then what it has opened */
function tableRow(cells, data) {
  const rows = [html("tr")];
  cells.forEach((cell, column) => {
    const entry = html("td", { class: `${cell.tone ?? ""} ${data.right[column] ? "right" : ""}` });
    entry.style.background = cell.shade ? tint(cell.shade) : "";
    rows[0].append(entry);
    if (!cell.opens) {
      entry.append(cell.bar ? bar(cell.bar) : "", cell.text);
      return;
    }
    const toggle = () => {
      if (rows.length > 1) {
        rows.pop()?.remove();
      } else {
        const source = data.sources.find(([name]) => name === cell.text)?.[1] ?? "";
        const text = html("pre", { class: "source", tabindex: 0 }, `${cell.opens}\n\n${source}`.trim());
        rows.push(html("tr", {}, html("td", { colspan: cells.length }, text)));
        rows[0].after(rows[1]);
      }
      opener.ariaExpanded = String(rows.length > 1);
    };
    const opener = button({ class: "opener", "aria-expanded": "false" }, toggle, cell.text);
    entry.append(opener);
  });
  return rows;
}

/** @param {Table} data */
export function table(data) {
  const rows = data.rows.map((cells) => ({ cells, nodes: tableRow(cells, data) }));
  const body = html("tbody", {}, ...rows.flatMap((row) => row.nodes));

  /** Sorts one way, then the other, and then as the rows came. @param {number} column */
  const sort = (column) => {
    const numeric = rows.some((row) => !Number.isNaN(sortNumber(row.cells[column])));
    const turns = numeric ? ["descending", "ascending"] : ["ascending", "descending"];
    const order = turns[turns.indexOf(headings[column].ariaSort ?? "") + 1] ?? null;
    headings.forEach((heading, i) => {
      heading.ariaSort = i === column ? order : null;
    });
    const sign = Number(order === "ascending") - Number(order === "descending");
    const sorted = [...rows].sort((a, b) => sign * compareCells(a.cells[column], b.cells[column]));
    body.append(...sorted.flatMap((row) => row.nodes));
  };
  /** @type {HTMLElement[]} */
  const headings = data.header.map((name, column) => {
    const content = data.sorts && name ? button({ title: "Sort" }, () => sort(column), name) : name;
    return html("th", { scope: "col", class: data.right[column] ? "right" : "" }, content);
  });

  const head = data.header.some(Boolean) ? html("thead", {}, html("tr", {}, ...headings)) : "";
  const box = html("div", { class: "scroll" }, html("table", {}, head, body));
  if (!data.folded) {
    return html("div", {}, html("div", { class: "caption" }, data.caption), box);
  }
  const summary = html("summary", {}, data.caption);
  summary.addEventListener("keydown", (event) => event.key === "Enter" && event.stopPropagation());
  return html("details", {}, summary, box);
}
