// A heat map of any rank: one slice of it, and the controls that choose which.

import { attention } from "./attention.js";
import { button, clamp, control, filled, html, menu, onKeys, readout, rounded, upTo } from "./core.js";
import { SliceMap } from "./map.js";
import { indexName, paintSlice, Values } from "./values.js";

/**
 * @import { Axis, Packed, Scale } from "./values.js"
 *
 * @typedef {object} Heat
 * @property {Axis[]} axes
 * @property {Packed} values
 * @property {Scale} scale
 * @property {string[]} specials those that occur
 * @property {number} row the axis down the map, or -1
 * @property {number} column
 * @property {boolean} facets whether the first axis is shown as small maps
 * @property {boolean} attention whether the axes are heads, queries and keys
 * @property {boolean} scores whether those are from before the softmax
 * @property {string[]} texts the keys as they read in a text
 * @property {{width: number, height: number, square: boolean}} size
 * @property {string} alt
 */

/** @param {Heat} data */
export async function heat(data) {
  return new HeatView(data, await Values.unpack(data.axes, data.values)).node;
}

export class HeatView {
  /** @param {Heat} data @param {Values} values */
  constructor(data, values) {
    this.data = data;
    this.values = values;
    /** The chosen element. The pointer shows others, and chooses with a click. */
    this.at = data.axes.map(() => 0);
    /** @type {((at: number[]) => void)[]} these hear of each element that is shown */
    this.watchers = [];
    this.map = new SliceMap(values, data.scale, data.size);
    this.map.arrange(data.row, data.column);
    this.status = readout("");
    this.status.style.containIntrinsicInlineSize = `${this.longestReadout()}ch`;
    this.sliders = html("span", { class: "controls" });
    this.facets = html("div", { class: "facets" });
    /** @type {HTMLInputElement[]} by axis */
    this.ranges = [];

    this.node = html("div", { class: "heat" }, this.facets, this.controls(), this.status, this.map.node);
    if (data.attention) {
      this.at[1] = data.axes[1].length - 1;
      this.facets.after(attention(this));
    }
    filled(this.map.area, { role: "img", "aria-label": data.alt });
    this.listen();
    this.makeSliders();
    this.drawFacets();
    this.choose(this.at);
  }

  /** The axes that are longer than one, and on neither side of the map. */
  further() {
    const shown = [this.map.rows.axis, this.map.columns.axis];
    return upTo(this.at.length).filter((axis) => this.data.axes[axis].length > 1 && !shown.includes(axis));
  }

  /** The room that the readout keeps, in characters: were it to follow its text, the maps would move. */
  longestReadout() {
    const { axes } = this.data;
    const longest = axes.map((axis) =>
      upTo(axis.labels?.length ?? 0).reduce(
        (most, i) => (indexName(axis, i).length > indexName(axis, most).length ? i : most),
        axis.length - 1,
      ),
    );
    const valueRoom = axes.some((axis) => axis.step > 1) ? 48 : 16;
    return valueRoom + this.place(longest).length;
  }

  /** @param {number[]} at */
  place(at) {
    const { axes } = this.data;
    const renumbered = axes.some((axis) => axis.numbers?.some((number, i) => number !== i));
    const indices = renumbered ? [] : [`[${at.join(", ")}]`];
    const names = axes.flatMap((axis, i) =>
      axis.labels || axis.numbers || (axis.name && !axis.name.startsWith("axis "))
        ? `${axis.name} ${indexName(axis, at[i])}`.trim()
        : [],
    );
    return ` at ${[...indices, ...names].join(", ")}`;
  }

  /** @param {number[]} at */
  show(at) {
    this.status.replaceChildren(html("b", {}, this.values.describe(at)), this.place(at));
    this.map.point(at);
    for (const watcher of this.watchers) {
      watcher(at);
    }
  }

  /** @param {number[]} at */
  choose(at) {
    const newFacets = this.data.facets && this.further().some((axis) => axis > 0 && at[axis] !== this.at[axis]);
    this.at = at;
    this.map.follow(at);
    this.map.draw(at);
    this.ranges.forEach((range, axis) => {
      range.value = String(at[axis]);
      range.nextElementSibling?.replaceChildren(indexName(this.data.axes[axis], at[axis]));
    });
    if (newFacets) {
      this.drawFacets();
    }
    [...this.facets.children].forEach((facet, i) => {
      facet.ariaPressed = String(i === at[0]);
    });
    this.show(at);
  }

  /** The chosen element with another index on one axis. @param {number} axis @param {number} index */
  moved(axis, index) {
    return this.at.map((old, i) => (i === axis ? clamp(index, 0, this.data.axes[i].length - 1) : old));
  }

  /** @param {number} axis @param {number} by */
  step(axis, by) {
    this.choose(this.moved(axis, this.at[axis] + by));
  }

  /** @param {number} factor */
  zoom(factor, at = this.at) {
    this.map.zoom(factor, at);
    this.choose(at);
  }

  listen() {
    const { map } = this;
    /** @type {{at: number[], x: number, y: number} | null} */
    let pressed = null;
    map.area.addEventListener("pointerdown", (event) => {
      if (event.button === 0) {
        pressed = { at: map.pick(event, this.at), x: event.clientX, y: event.clientY };
        map.area.setPointerCapture(event.pointerId);
      }
    });
    map.area.addEventListener("pointermove", (event) => {
      const at = map.pick(event, this.at);
      this.show(at);
      map.point(at, pressed?.at);
    });
    map.area.addEventListener("pointerup", (event) => {
      const at = map.pick(event, this.at);
      if (pressed && Math.hypot(event.clientX - pressed.x, event.clientY - pressed.y) > 6) {
        map.frame(pressed.at, at);
      }
      pressed = null;
      this.choose(at);
    });
    map.area.addEventListener("pointercancel", () => {
      pressed = null;
    });
    map.area.addEventListener("pointerleave", () => this.show(this.at));
    map.area.addEventListener("dblclick", () => this.zoom(Infinity));
    map.area.addEventListener("wheel", (event) => {
      if (event.ctrlKey) {
        event.preventDefault();
        this.zoom(event.deltaY < 0 ? 0.7 : 1 / 0.7, map.pick(event, this.at));
      }
    });
    onKeys(map.area, {
      ArrowLeft: (stride) => this.step(map.columns.axis, -stride),
      ArrowRight: (stride) => this.step(map.columns.axis, stride),
      ArrowUp: (stride) => this.step(map.rows.axis, -stride),
      ArrowDown: (stride) => this.step(map.rows.axis, stride),
      Home: () => this.step(map.columns.axis, -Infinity),
      End: () => this.step(map.columns.axis, Infinity),
      PageUp: (stride) => this.step(this.further()[0], -stride),
      PageDown: (stride) => this.step(this.further()[0], stride),
      "+": () => this.zoom(0.5),
      "=": () => this.zoom(0.5),
      "-": () => this.zoom(2),
      0: () => this.zoom(Infinity),
    });
  }

  controls() {
    const hint = "Or drag a box on the map. Arrow keys move, and Page Up and Page Down change the slice.";
    const zoom = html(
      "span",
      { class: "zoom", title: hint },
      button({ "aria-label": "Zoom in" }, () => this.zoom(0.5), "+"),
      button({ "aria-label": "Zoom out" }, () => this.zoom(2), "−"),
      button({ "aria-label": "Show all" }, () => this.zoom(Infinity), "all"),
    );
    return html("div", { class: "controls" }, zoom, this.colourBar(), ...this.axisMenus(), this.sliders);
  }

  /** The scale, whose ends can be typed over. */
  colourBar() {
    const { scale, specials } = this.data;
    const [low, high] = [scale.low, scale.high].map((end, i) =>
      html("input", { value: rounded(end), "aria-label": i ? "Top of the scale" : "Bottom of the scale" }),
    );
    const stops = scale.colours.filter((_, i) => i % 16 === 0).map((colour) => `rgb(${colour})`);
    const ramp = html("span", { class: "ramp", style: `background:linear-gradient(to right,${stops})` });
    const keys = specials.map((name) =>
      html("span", {}, html("span", { class: "swatch", style: `background:rgb(${scale.specials[name]})` }), name),
    );
    const bar = control("", low, ramp, high, ...keys);
    bar.addEventListener("change", (event) => {
      const centred = scale.low === -scale.high && event.target === high;
      const ends = [centred ? -Number(high.value) : Number(low.value), Number(high.value)];
      if (ends.every(Number.isFinite) && ends[0] < ends[1]) {
        [scale.low, scale.high] = ends;
      }
      low.value = rounded(scale.low);
      high.value = rounded(scale.high);
      this.drawFacets();
      this.choose(this.at);
    });
    return bar;
  }

  axisMenus() {
    const { axes, facets, row, column } = this.data;
    if (facets || this.further().length === 0) {
      return [];
    }
    const sides = [row, column];
    const names = axes.map((axis) => axis.name);
    const refresh = () => {
      menus.forEach((select, side) => {
        select.selectedIndex = sides[side];
      });
    };
    /** @type {HTMLSelectElement[]} */
    const menus = sides.map((_, side) =>
      menu(names, (axis) => {
        if (sides[1 - side] === axis) {
          sides[1 - side] = sides[side];
        }
        sides[side] = axis;
        refresh();
        this.map.arrange(sides[0], sides[1]);
        this.makeSliders();
        this.choose(this.at);
      }),
    );
    refresh();
    return [control("rows", menus[0]), control("columns", menus[1])];
  }

  makeSliders() {
    this.ranges = [];
    this.sliders.replaceChildren();
    for (const axis of this.further().filter((axis) => axis > 0 || !this.data.facets)) {
      const { name, length } = this.data.axes[axis];
      const range = html("input", { type: "range", max: length - 1, "aria-label": name });
      range.addEventListener("input", () => this.choose(this.moved(axis, range.valueAsNumber)));
      this.ranges[axis] = range;
      this.sliders.append(control(name, range, html("span")));
    }
  }

  drawFacets() {
    const { axes, facets, row, column, scale } = this.data;
    if (!facets || axes[0].length === 1) {
      return;
    }
    const [rows, columns] = [this.map.whole(row), this.map.whole(column)];
    const longest = axes[0].length <= 6 ? 130 : axes[0].length <= 16 ? 80 : 64;
    const [width, height] = [columns, rows].map(({ count }) =>
      Math.max(24, Math.round((longest * count) / Math.max(rows.count, columns.count))),
    );
    const small = upTo(axes[0].length).map((i) => {
      const canvas = html("canvas", { style: `width:${width}px;height:${height}px` });
      paintSlice(canvas, this.values.slice(this.moved(0, i), rows, columns, width, height), scale);
      const name = `${axes[0].name} ${indexName(axes[0], i)}`.trim();
      return button({}, () => this.choose(this.moved(0, i)), canvas, html("div", {}, name));
    });
    this.facets.replaceChildren(...small);
  }
}
