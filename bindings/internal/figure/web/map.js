// One slice of a heat map, with its labelled axes, a cursor and a zoom.

import { clamp, filled, html, rounded, svg, upTo } from "./core.js";
import { colourOf, indexName, paintSlice } from "./values.js";

/** @import { Range, Scale, Values } from "./values.js" */

const largestCell = { width: 50, height: 28 };
const labelRoom = 13;
const longestLabel = 26;

/** The least of 1, 2, 5, 10, 20... that is at least this large. @param {number} least */
function roundStep(least) {
  const power = 10 ** Math.max(Math.floor(Math.log10(least)), 0);
  return power * ([1, 2, 5].find((factor) => factor * power >= least) ?? 10);
}

/** @param {string} text */
function shortLabel(text) {
  const letters = [...text];
  return letters.length > longestLabel ? `${letters.slice(0, longestLabel - 1).join("")}…` : text;
}

/** Measures labels in the style sheet's font. A map is laid out before it is on the page. */
function labelRuler() {
  const family = getComputedStyle(document.body).getPropertyValue("--jp-content-font-family");
  const ruler = /** @type {CanvasRenderingContext2D} */ (html("canvas").getContext("2d"));
  ruler.font = `11px ${family || "system-ui, sans-serif"}`;
  return ruler;
}

export class SliceMap {
  /** @param {Values} values @param {Scale} scale @param {{width: number, height: number, square: boolean}} size */
  constructor(values, scale, size) {
    this.values = values;
    this.scale = scale;
    this.size = size;
    this.canvas = html("canvas");
    this.ruler = labelRuler();
    this.marks = svg("g");
    this.cursor = svg("rect", { class: "cursor" });
    this.area = html(
      "div",
      { class: "area" },
      this.canvas,
      svg("svg", { "aria-hidden": "true" }, this.marks, this.cursor),
    );
    this.node = html("div", { class: "map" }, this.area);
    this.rows = this.whole(-1);
    this.columns = this.whole(-1);
    this.width = 1;
    this.height = 1;
    this.left = 0;
    this.bottom = 0;
    this.slice = values.slice([], this.rows, this.columns, 1, 1);
  }

  /** @param {number} axis @returns {Range} */
  whole(axis) {
    return { axis, from: 0, count: this.values.axes[axis]?.length ?? 1 };
  }

  /** Shows the whole of two axes. @param {number} row @param {number} column */
  arrange(row, column) {
    this.rows = this.whole(row);
    this.columns = this.whole(column);
    // Up to a point the map grows, so that every name has room.
    /** @type {(range: Range, wanted: number, cell: number) => number} */
    const side = ({ axis, count }, wanted, cell) => {
      const named = this.values.axes[axis]?.labels && count <= 56 ? count * labelRoom : 0;
      return Math.min(Math.max(wanted, named), count * cell);
    };
    this.width = side(this.columns, this.size.width, largestCell.width);
    this.height = side(this.rows, this.size.height, largestCell.height);
    if (this.size.square) {
      const cell = Math.min(this.size.width / this.columns.count, this.size.height / this.rows.count);
      this.width = Math.ceil(cell * this.columns.count);
      this.height = Math.ceil(cell * this.rows.count);
    }
    this.left = this.widest(this.rows) + 26;
    const bottom = (this.upright(this.columns.count) ? this.widest(this.columns) : labelRoom) + 26;
    this.area.style.cssText = `width:${this.width}px;height:${this.height}px`;
    this.area.style.margin = `4px 14px ${bottom}px ${this.left}px`;
    this.bottom = bottom;
  }

  /** @param {Range} range */
  widest({ axis }) {
    const along = this.values.axes[axis];
    if (!along) {
      return 0;
    }
    const indices = along.labels ? upTo(along.length) : [along.length - 1];
    const widths = indices.map((i) => this.ruler.measureText(shortLabel(indexName(along, i))).width);
    return widths.reduce((most, width) => Math.max(most, Math.ceil(width) + 2), 0);
  }

  /** Whether so many columns' names must stand upright. @param {number} count */
  upright(count) {
    return Boolean(this.values.axes[this.columns.axis].labels) && this.widest(this.columns) > this.width / count;
  }

  /** @param {number} factor of the counts @param {number[]} at what stays in view */
  zoom(factor, at) {
    const fewest = [this.height / largestCell.height, this.width / largestCell.width];
    [this.rows, this.columns].forEach((range, i) => {
      const { count: length } = this.whole(range.axis);
      const least = Math.min(Math.ceil(fewest[i]), range.count);
      range.count = Math.min(Math.max(Math.ceil(range.count * factor), least), length);
      range.from = clamp((at[range.axis] ?? 0) - Math.floor(range.count / 2), 0, length - range.count);
    });
  }

  /** Zooms to the box between two elements. @param {number[]} a @param {number[]} b */
  frame(a, b) {
    for (const range of [this.rows, this.columns].filter(({ axis }) => axis >= 0)) {
      range.from = Math.min(a[range.axis], b[range.axis]);
      range.count = Math.abs(a[range.axis] - b[range.axis]) + 1;
    }
  }

  /** Pans as little as brings an element into view. @param {number[]} at */
  follow(at) {
    for (const range of [this.rows, this.columns].filter(({ axis }) => axis >= 0)) {
      range.from = clamp(range.from, at[range.axis] - range.count + 1, at[range.axis]);
    }
  }

  /** The element that shows under the pointer. @param {MouseEvent} event @param {number[]} at names the slice */
  pick(event, at) {
    const box = this.canvas.getBoundingClientRect();
    const { width, height, under } = this.slice;
    const x = clamp(Math.floor(((event.clientX - box.left) / box.width) * width), 0, width - 1);
    const y = clamp(Math.floor(((event.clientY - box.top) / box.height) * height), 0, height - 1);
    const [, row, column] = under(x, y);
    return at.map((index, axis) => (axis === this.rows.axis ? row : axis === this.columns.axis ? column : index));
  }

  /** Puts the cursor around the box between two elements. @param {number[]} a @param {number[]} b */
  point(a, b = a) {
    /** @type {(range: Range, length: number) => number[]} */
    const extent = ({ axis, from, count }, length) => {
      const [first, last] = [a[axis] ?? 0, b[axis] ?? 0].sort((i, j) => i - j);
      return [((first - from) * length) / count - 1.5, ((last - first + 1) * length) / count + 3];
    };
    const [x, width] = extent(this.columns, this.width);
    const [y, height] = extent(this.rows, this.height);
    filled(this.cursor, { x, y, width, height });
  }

  /** @param {number[]} at names the slice */
  draw(at) {
    this.slice = this.values.slice(at, this.rows, this.columns, this.width, this.height);
    paintSlice(this.canvas, this.slice, this.scale);
    this.marks.replaceChildren(...this.rowLabels(), ...this.columnLabels(), ...this.numbers());
  }

  /** The indices that get a label, with places. @param {Range} range @param {number} length @param {number} room */
  ticks({ axis, from, count }, length, room) {
    const step = roundStep((room * count) / length - 1e-9);
    const ticks = [];
    for (let i = Math.ceil(from / step) * step; i < from + count; i += step) {
      ticks.push({
        place: ((i - from + 0.5) * length) / count,
        text: shortLabel(indexName(this.values.axes[axis], i)),
      });
    }
    return ticks;
  }

  rowLabels() {
    if (this.rows.axis < 0) {
      return [];
    }
    const transform = `translate(${8 - this.left},${this.height / 2}) rotate(-90)`;
    return [
      svg("text", { class: "axis", transform }, this.values.axes[this.rows.axis].name),
      ...this.ticks(this.rows, this.height, labelRoom).map(({ place, text }) =>
        svg("text", { class: "end", x: -5, y: place }, text),
      ),
    ];
  }

  columnLabels() {
    const upright = this.upright(this.columns.count);
    const room = upright ? labelRoom : this.widest(this.columns) + (this.values.axes[this.columns.axis].labels ? 0 : 9);
    const y = this.height + this.bottom - 9;
    return [
      svg("text", { class: "axis", x: this.width / 2, y }, this.values.axes[this.columns.axis].name),
      ...this.ticks(this.columns, this.width, room).map(({ place, text }) =>
        upright
          ? svg("text", { class: "end", transform: `translate(${place},${this.height + 5}) rotate(-90)` }, text)
          : svg("text", { x: place, y: this.height + 11 }, text),
      ),
    ];
  }

  /** The values, where cells have room for them and they are exact. */
  numbers() {
    const { count: columns } = this.columns;
    const [width, height] = [this.width / columns, this.height / this.rows.count];
    if (width < 42 || height < 15 || this.values.coded) {
      return [];
    }
    return upTo(columns * this.rows.count).map((i) => {
      const [x, y] = [i % columns, Math.floor(i / columns)];
      const [value] = this.slice.under(x, y);
      const [red, green, blue] = colourOf(this.scale, value);
      const dark = 0.299 * red + 0.587 * green + 0.114 * blue < 128;
      const style = `font-size:10.5px;fill:${dark ? "#fff" : value === 0 ? "#b8c0c8" : "#1f2328"}`;
      const size = Math.abs(value);
      const text = size >= 100 && size < 1e6 ? value.toFixed(0) : rounded(value, size < 0.01 ? 2 : 3);
      return svg("text", { x: (x + 0.5) * width, y: (y + 0.5) * height, style }, text);
    });
  }
}
