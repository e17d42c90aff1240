// The values of a heat map, which may be rounded and pooled, and their colours.

import { clamp, exact, floats, rounded, unpack, upTo } from "./core.js";

/**
 * @typedef {object} Axis
 * @property {string} name
 * @property {number} length
 * @property {number} step how many indices share a cell
 * @property {number[] | null} numbers what the indices stand for, such as positions
 * @property {string[] | null} labels
 *
 * @typedef {object} Packed
 * @property {string} cells float32, or bytes if there is a codebook
 * @property {string} codebook
 * @property {string} topValues [rows, ranks], where a row runs along the last axis
 * @property {string} topIndices
 * @property {number} ranks
 *
 * @typedef {{axis: number, from: number, count: number}} Range of an axis; a vector's rows are the axis -1
 * @typedef {{low: number, high: number, colours: number[][], specials: Record<string, number[]>}} Scale
 */

/** Where cells share a pixel, that of the highest rank shows. @param {number} value */
function alarm(value) {
  if (Number.isFinite(value)) {
    return Math.abs(value);
  }
  return Number.isNaN(value) ? 3e300 : value > 0 ? 2e300 : 1e300;
}

/** @param {Axis} axis @param {number} index */
export function indexName(axis, index) {
  return [axis.numbers?.[index], axis.labels?.[index]].filter((part) => part !== undefined).join(" ") || String(index);
}

/** @param {Scale} scale @param {number} value */
export function colourOf(scale, value) {
  if (!Number.isFinite(value)) {
    return scale.specials[rounded(value)];
  }
  const share = clamp((value - scale.low) / (scale.high - scale.low), 0, 1);
  return scale.colours[Math.round(share * (scale.colours.length - 1))];
}

/** @param {Uint8Array} codes @param {Float32Array} codebook */
function decode(codes, codebook) {
  const cells = new Float32Array(codes.length);
  for (let i = 0; i < codes.length; i++) {
    cells[i] = codebook[codes[i]];
  }
  return cells;
}

export class Values {
  /** @param {Axis[]} axes @param {Packed} packed */
  static async unpack(axes, packed) {
    const [bytes, codebook, topValues, topIndices] = await Promise.all([
      unpack(packed.cells),
      floats(packed.codebook),
      floats(packed.topValues),
      unpack(packed.topIndices),
    ]);
    const coded = codebook.length > 0;
    const cells = coded ? decode(new Uint8Array(bytes), codebook) : new Float32Array(bytes);
    const top = { values: topValues, indices: new Uint32Array(topIndices), ranks: packed.ranks };
    return new Values(axes, cells, coded, top);
  }

  /**
   * @param {Axis[]} axes
   * @param {Float32Array} cells
   * @param {boolean} coded
   * @param {{values: Float32Array, indices: Uint32Array, ranks: number}} top
   */
  constructor(axes, cells, coded, top) {
    this.axes = axes;
    this.cells = cells;
    this.coded = coded;
    this.top = top;
    this.strides = axes.map((_, i) => axes.slice(i + 1).reduce((n, axis) => n * Math.ceil(axis.length / axis.step), 1));
  }

  /** @param {number[]} at */
  offset(at) {
    return at.reduce((sum, index, i) => sum + Math.floor(index / this.axes[i].step) * this.strides[i], 0);
  }

  /** @param {number[]} at */
  get(at) {
    return this.cells[this.offset(at)];
  }

  /** The exact largest values of the row that holds an element. @param {number[]} at */
  largest(at) {
    const { values, indices, ranks } = this.top;
    const row = at.slice(0, -1).reduce((sum, index, i) => sum * this.axes[i].length + index, 0);
    return upTo(ranks).map((rank) => ({ index: indices[row * ranks + rank], value: values[row * ranks + rank] }));
  }

  /** An element, marked unless it is exact. @param {number[]} at */
  describe(at) {
    const known = this.coded ? this.largest(at).find(({ index }) => index === at.at(-1))?.value : this.get(at);
    if (known !== undefined) {
      return exact(known);
    }
    const block = this.axes.map((axis) => axis.step).filter((step) => step > 1);
    const value = `≈ ${rounded(this.get(at), 2)}`;
    return block.length ? `${value}, the largest of a block of ${block.join(" × ")},` : value;
  }

  /**
   * Cuts a range into at most so many runs, and lists the cells of each: their first indices, and their offsets.
   * @param {Range} range
   * @param {number} most
   */
  runs({ axis, from, count }, most) {
    const step = this.axes[axis]?.step ?? 1;
    const length = Math.min(count, Math.floor(most));
    return upTo(length).map((run) => {
      const end = from + Math.floor(((run + 1) * count) / length);
      const members = [];
      for (let index = from + Math.floor((run * count) / length); index < end; index += step - (index % step)) {
        members.push({ index, offset: Math.floor(index / step) * (this.strides[axis] ?? 0) });
      }
      return members;
    });
  }

  /**
   * A part of the slice through an element, at no more than a size in pixels.
   * @param {number[]} at
   * @param {Range} rows
   * @param {Range} columns
   * @param {number} width
   * @param {number} height
   */
  slice(at, rows, columns, width, height) {
    const base = this.offset(at.map((index, axis) => (axis === rows.axis || axis === columns.axis ? 0 : index)));
    const down = this.runs(rows, height);
    const across = this.runs(columns, width);
    /** The most striking element under a pixel. @type {(x: number, y: number) => [number, number, number]} */
    const under = (x, y) => {
      let rank = -1;
      let value = 0;
      let rowIndex = 0;
      let columnIndex = 0;
      for (const row of down[y]) {
        for (const column of across[x]) {
          const candidate = this.cells[base + row.offset + column.offset];
          if (alarm(candidate) > rank) {
            rank = alarm(candidate);
            value = candidate;
            rowIndex = row.index;
            columnIndex = column.index;
          }
        }
      }
      return [value, rowIndex, columnIndex];
    };
    return { width: across.length, height: down.length, under };
  }
}

/** @param {HTMLCanvasElement} canvas @param {ReturnType<Values["slice"]>} slice @param {Scale} scale */
export function paintSlice(canvas, { width, height, under }, scale) {
  const picture = new ImageData(width, height);
  const pixels = picture.data;
  for (let i = 0; i < width * height; i++) {
    const colour = colourOf(scale, under(i % width, Math.floor(i / width))[0]);
    pixels[4 * i] = colour[0];
    pixels[4 * i + 1] = colour[1];
    pixels[4 * i + 2] = colour[2];
    pixels[4 * i + 3] = 255;
  }
  canvas.width = width;
  canvas.height = height;
  canvas.getContext("2d")?.putImageData(picture, 0, 0);
}
