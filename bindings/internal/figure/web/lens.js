// The logit lens: a table of layers by positions, whose headers stay in view.

import { bar, clamp, control, exact, floats, html, menu, onKeys, tint, upTo } from "./core.js";

/**
 * @typedef {object} Lens
 * @property {string[]} layers
 * @property {number[]} positions
 * @property {string[]} inputs the token at each position
 * @property {string[]} following the one after it, or none
 * @property {string[]} pieces
 * @property {string} top [layers, positions, ranks], indices into pieces
 * @property {string} probabilities the same shape
 * @property {string} next [layers, positions], the probability of the following token
 */

/** @param {Lens} data */
export async function lens(data) {
  const { layers, positions, inputs, following, pieces } = data;
  const [top, probabilities, next] = await Promise.all([data.top, data.probabilities, data.next].map(floats));
  const ranks = top.length / next.length;
  const cells = upTo(next.length).map((i) => html("td", {}, pieces[top[i * ranks]]));
  const status = html("div", { class: "ranking", role: "status" });

  const at = { layer: 0, column: 0 };
  const index = () => at.layer * positions.length + at.column;
  /** @type {(name: string, p: number) => HTMLElement} */
  const line = (name, p) => html("div", {}, html("span", {}, name), html("b", {}, exact(p)), bar(p));
  /** @type {(layer: number, column: number) => void} */
  const point = (layer, column) => {
    cells[index()].classList.remove("chosen");
    at.layer = clamp(layer, 0, layers.length - 1);
    at.column = clamp(column, 0, positions.length - 1);
    const i = index();
    cells[i].classList.add("chosen");
    status.replaceChildren(
      html("p", { class: "caption" }, `After ${layers[at.layer]}, at ${positions[at.column]} ${inputs[at.column]}`),
      ...upTo(ranks).map((rank) => line(pieces[top[i * ranks + rank]], probabilities[i * ranks + rank])),
      following[at.column]
        ? line(`in the text: ${following[at.column]}`, next[i])
        : html("div", {}, "the text ends here"),
    );
  };
  cells.forEach((cell, i) => {
    cell.addEventListener("pointermove", () => point(Math.floor(i / positions.length), i % positions.length));
  });
  /** @param {number} byNext */
  const shade = (byNext) => {
    cells.forEach((cell, i) => {
      cell.style.background = tint((byNext ? next[i] : probabilities[i * ranks]) || 0);
    });
  };

  const headings = positions.map((position, i) =>
    html("th", { scope: "col" }, html("div", { class: "faint" }, String(position)), inputs[i]),
  );
  const rows = layers.map((name, layer) => {
    const own = cells.slice(layer * positions.length, (layer + 1) * positions.length);
    return html("tr", {}, html("th", { scope: "row" }, name), ...own);
  });
  const head = html("thead", {}, html("tr", {}, html("th", {}, "after"), ...headings));
  const grid = html("table", {}, head, html("tbody", {}, ...rows));
  const box = html("div", { class: "scroll lens", role: "group", "aria-label": "Logit lens" }, grid);
  /** @type {(layer: number, column: number) => void} */
  const reach = (layer, column) => {
    point(layer, column);
    cells[index()].scrollIntoView({ block: "nearest", inline: "nearest" });
  };
  onKeys(box, {
    ArrowLeft: (stride) => reach(at.layer, at.column - stride),
    ArrowRight: (stride) => reach(at.layer, at.column + stride),
    ArrowUp: (stride) => reach(at.layer - stride, at.column),
    ArrowDown: (stride) => reach(at.layer + stride, at.column),
    Home: () => reach(at.layer, 0),
    End: () => reach(at.layer, Infinity),
  });
  shade(0);
  point(layers.length - 1, 0);
  const choice = control("shade by the probability of", menu(["the token shown", "the real next token"], shade));
  return html("div", {}, html("div", { class: "controls" }, choice), box, status);
}
