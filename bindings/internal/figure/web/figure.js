// A figure in a notebook: its title, its notes and its parts, apart from the page's styles and formulas.

import { html } from "./core.js";

/**
 * @typedef {{kind: string, data: any}} Part
 * @typedef {{title: string, tone: string, notes: string[], parts: Part[], style: string}} Figure
 */

/**
 * @param {HTMLElement} output
 * @param {Figure} figure
 * @param {Record<string, (data: any) => Node | Promise<Node>>} makers for each kind of part that the figure has
 */
export async function show(output, figure, makers) {
  /** @type {(part: Part) => Promise<Node>} */
  const make = async (part) => {
    if (part.kind === "row") {
      return html("div", { class: "row" }, ...(await Promise.all(part.data.map(make))));
    }
    return part.kind === "prose" ? html("pre", {}, part.data) : makers[part.kind](part.data);
  };
  const host = html("div", { class: "doppler-figure" });
  const root = host.attachShadow({ mode: "open" });
  // An update keeps the room of the figure before it, so that the page does not jump while the data is unpacked.
  host.style.minHeight = output.dataset.figureHeight ?? "";
  output.replaceChildren(host);
  try {
    root.append(
      html("style", {}, figure.style),
      html("div", { class: `title ${figure.tone}` }, figure.title),
      ...figure.notes.map((note) => html("div", { class: "faint" }, note)),
      ...(await Promise.all(figure.parts.map(make))),
    );
  } catch (error) {
    root.append(`This browser could not draw the figure (${error}). Save it as a .png file instead.`);
  }
  host.style.minHeight = "";
  output.dataset.figureHeight = `${host.offsetHeight}px`;
}
