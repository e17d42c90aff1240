// Text coloured by a value for each token.

import {
  clamp,
  control,
  exact,
  floats,
  html,
  menu,
  onKeys,
  readout,
  rounded,
  runningText,
  tint,
  upTo,
} from "./core.js";

/**
 * @param {object} data
 * @param {string[]} data.tokens
 * @param {string[]} data.texts the tokens as they read in a text
 * @param {number} data.first the tokens before this one have no value
 * @param {string[]} data.rows
 * @param {string} data.values
 * @param {number} data.low
 * @param {number} data.high
 * @param {boolean} data.signed
 */
export async function highlight(data) {
  const { tokens, first, low, high, signed } = data;
  const values = await floats(data.values);
  const status = readout("Point at a token, or use the arrow keys, for its value.");
  const at = { row: 0, token: 0 };
  /** @param {number} token */
  const value = (token) => values[at.row * (tokens.length - first) + token - first];
  /** @param {number} v */
  const colour = (v) => {
    return tint(signed ? v / (v < 0 ? -low : high) : clamp((v - low) / (high - low), 0, 1), signed);
  };

  /** @param {number} token */
  const point = (token) => {
    spans[at.token].classList.remove("chosen");
    at.token = clamp(token, 0, tokens.length - 1);
    spans[at.token].classList.add("chosen");
    const shown = at.token < first ? "no value" : exact(value(at.token));
    status.replaceChildren(html("b", {}, shown), ` at token ${at.token} ${tokens[at.token]}`);
  };
  const { text, spans } = runningText(data.texts, point, point);
  const paint = () => {
    spans.forEach((span, token) => {
      span.style.background = token < first ? "" : colour(value(token));
    });
  };
  /** @param {number} token */
  const reach = (token) => {
    point(token);
    spans[at.token].scrollIntoView({ block: "nearest" });
  };
  onKeys(text, {
    ArrowLeft: (stride) => reach(at.token - stride),
    ArrowRight: (stride) => reach(at.token + stride),
    Home: () => reach(0),
    End: () => reach(Infinity),
  });
  paint();

  const stops = upTo(21).map((i) => colour(low + ((high - low) * i) / 20));
  const ramp = html("span", { class: "ramp", style: `background:linear-gradient(to right,${stops})` });
  const controls = html("div", { class: "controls" }, html("label", {}, rounded(low), ramp, rounded(high)));
  if (data.rows.length > 1) {
    const choose = menu(data.rows, (row) => {
      at.row = row;
      paint();
      point(at.token);
    });
    controls.prepend(control("show", choose));
  }
  text.ariaLabel = "Text, coloured by a value for each token";
  return html("div", {}, controls, text, status);
}
