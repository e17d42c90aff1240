// A drawing that the kernel has laid out. A chart also says which of its points is nearest.

import { clamp, exact, filled, floats, html, onKeys, readout, svg } from "./core.js";

/**
 * @typedef {{name: string, x: string, y: string, names: string[] | null}} Series
 * @typedef {object} Points
 * @property {Series[]} series
 * @property {string[] | null} xNames
 * @property {string} xAxis
 * @property {string} yAxis
 * @property {number[]} across the range of x
 * @property {number[]} up the range of y, or of its logarithm
 * @property {boolean} log
 * @property {number} width
 * @property {number} height
 */

/** @param {{svg: string, alt: string, points: Points | null}} data */
export async function drawing(data) {
  const picture = new DOMParser().parseFromString(data.svg, "image/svg+xml").querySelector("svg");
  if (!picture) {
    throw new Error("its SVG is damaged");
  }
  picture.ariaHidden = "true";
  const frame = html("div", { class: "drawing", role: "img", "aria-label": data.alt }, picture);
  return data.points ? html("div", {}, frame, await answering(frame, picture, data.points)) : frame;
}

/** @param {HTMLElement} frame @param {SVGSVGElement} picture @param {Points} chart */
async function answering(frame, picture, chart) {
  /** @type {(value: number, range: number[]) => number} */
  const share = (value, [low, high]) => (Number.isNaN(value) ? 1 : clamp((value - low) / (high - low), 0, 1));
  const lines = await Promise.all(
    chart.series.map(async (series) => {
      const [xs, ys] = await Promise.all([floats(series.x), floats(series.y)]);
      const left = xs.map((x) => chart.width * share(x, chart.across));
      const top = ys.map((y) => chart.height * (1 - share(chart.log ? Math.log10(y) : y, chart.up)));
      return { ...series, xs, ys, left, top };
    }),
  );
  const status = readout("");
  const ring = svg("circle", { class: "cursor", r: 0 });
  picture.append(ring);

  const at = { line: 0, point: 0 };
  /** @type {(line: number, point: number) => void} */
  const move = (line, point) => {
    at.line = clamp(line, 0, lines.length - 1);
    const { name, names, xs, ys, left, top } = lines[at.line];
    const i = clamp(point, 0, xs.length - 1);
    at.point = i;
    filled(ring, { cx: left[i], cy: top[i], r: 5 });
    const place = `${chart.xAxis || "x"} ${chart.xNames?.[xs[i]] ?? exact(xs[i])}`;
    const about = [place, name, names?.[i]].filter(Boolean).join(", ");
    status.replaceChildren(`${chart.yAxis || "y"} `, html("b", {}, exact(ys[i])), ` at ${about}`);
  };
  picture.addEventListener("pointermove", (event) => {
    const pointer = new DOMPoint(event.clientX, event.clientY).matrixTransform(picture.getScreenCTM()?.inverse());
    let nearest = { distance: Infinity, line: 0, point: 0 };
    lines.forEach(({ left, top }, line) => {
      left.forEach((x, point) => {
        const distance = Math.hypot(x - pointer.x, top[point] - pointer.y);
        if (distance < nearest.distance) {
          nearest = { distance, line, point };
        }
      });
    });
    move(nearest.line, nearest.point);
  });
  onKeys(frame, {
    ArrowLeft: (stride) => move(at.line, at.point - stride),
    ArrowRight: (stride) => move(at.line, at.point + stride),
    ArrowUp: () => move(at.line - 1, at.point),
    ArrowDown: () => move(at.line + 1, at.point),
    Home: () => move(at.line, 0),
    End: () => move(at.line, Infinity),
  });
  status.style.width = `${picture.width.baseVal.value}px`;
  return status;
}
