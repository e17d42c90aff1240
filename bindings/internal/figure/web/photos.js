// Pictures, each under its name.

import { html } from "./core.js";

/** @param {{png: string, name: string, alt: string, width: number, enlarged: boolean}[]} data */
export function photos(data) {
  const panels = data.map(({ png, name, alt, width, enlarged }) => {
    const picture = html("img", { src: `data:image/png;base64,${png}`, alt, width, class: enlarged ? "sharp" : "" });
    return html("figure", {}, html("figcaption", {}, name), picture);
  });
  return html("div", { class: "photos" }, ...panels);
}
