// What every part needs: elements, the numbers that a display carries, and keys.

/**
 * Makes an element. Strings become text, and are never read as markup.
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
export function html(tag, attributes = {}, ...children) {
  return filled(document.createElement(tag), attributes, children);
}

/**
 * @param {string} tag
 * @param {Record<string, string | number>} attributes
 * @param {...(Node | string)} children
 */
export function svg(tag, attributes = {}, ...children) {
  return filled(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

/**
 * @template {Element} T
 * @param {T} node
 * @param {Record<string, string | number>} attributes
 * @param {(Node | string)[]} children
 */
export function filled(node, attributes, children = []) {
  for (const [name, value] of Object.entries(attributes)) {
    node.setAttribute(name, String(value));
  }
  node.append(...children);
  return node;
}

/** The line that says what is under the pointer, or at the keyboard's place. @param {string} hint */
export function readout(hint) {
  return html("div", { class: "readout", role: "status" }, html("span", { class: "faint" }, hint));
}

/** @param {string} packed deflated bytes, in base64 */
export async function unpack(packed) {
  const text = atob(packed);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) {
    bytes[i] = text.charCodeAt(i);
  }
  return new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("deflate"))).arrayBuffer();
}

/** @param {string} packed */
export async function floats(packed) {
  return new Float32Array(await unpack(packed));
}

/** Writes a float32 with the fewest digits that tell it from every other, as Go does. @param {number} value */
export function exact(value) {
  let digits = 1;
  while (digits < 9 && Math.fround(Number(value.toPrecision(digits))) !== value) {
    digits++;
  }
  return rounded(value, digits);
}

/** @param {number} value @param {number} digits */
export function rounded(value, digits = 3) {
  if (!Number.isFinite(value)) {
    return String(value)
      .replace(/^Infinity/, "+Inf")
      .replace("inity", "");
  }
  const short = Number(value.toPrecision(digits));
  const size = Math.abs(short);
  return size !== 0 && (size < 1e-3 || size >= 1e7) ? short.toExponential().replace("e+", "e") : String(short);
}

/** @param {number} value @param {number} low @param {number} high */
export function clamp(value, low, high) {
  return Math.max(low, Math.min(high, value));
}

/** @param {number} length */
export function upTo(length) {
  return Array.from({ length }, (_, i) => i);
}

/**
 * Lets an element take the focus and some keys, which the notebook then does not see.
 * @param {HTMLElement} node
 * @param {Record<string, (stride: number) => void>} actions the stride is ten with Shift, and otherwise one
 */
export function onKeys(node, actions) {
  node.tabIndex = 0;
  node.addEventListener("keydown", (event) => {
    const action = actions[event.key];
    if (action && !event.ctrlKey && !event.metaKey && !event.altKey) {
      event.preventDefault();
      event.stopPropagation();
      action(event.shiftKey ? 10 : 1);
    }
  });
}

/**
 * A labelled control. It keeps its keys, since to the notebook a digit or a letter is a command.
 * @param {string} name
 * @param {...HTMLElement} inputs
 */
export function control(name, ...inputs) {
  const label = html("label", {}, name, ...inputs);
  label.addEventListener("keydown", (event) => event.stopPropagation());
  return label;
}

/** @param {string[]} names @param {(index: number) => void} choose */
export function menu(names, choose) {
  const select = html("select", {}, ...names.map((name) => html("option", {}, name)));
  select.addEventListener("change", () => choose(select.selectedIndex));
  return select;
}

/** @param {Record<string, string>} attributes @param {() => void} press @param {...(Node | string)} children */
export function button(attributes, press, ...children) {
  const node = html("button", { type: "button", ...attributes }, ...children);
  node.addEventListener("click", press);
  // The notebook would take Enter to mean "edit the cell".
  node.addEventListener("keydown", (event) => {
    if ((event.key === "Enter" && !event.shiftKey && !event.ctrlKey) || event.key === " ") {
      event.stopPropagation();
    }
  });
  return node;
}

/** @param {number} share of the longest */
export function bar(share) {
  return html("span", { class: "bar", style: `width:${110 * clamp(share, 0, 1) || 0}px` });
}

/** A background on which the page's own text stays legible, in any theme. @param {number} share from -1 to 1 */
export function tint(share, signed = false) {
  if (Number.isNaN(share)) {
    return "rgba(0,192,64,0.7)";
  }
  const colour = signed && share > 0 ? "220,61,67" : "47,116,192";
  return `rgba(${colour},${0.75 * Math.min(Math.abs(share), 1)})`;
}

/**
 * Tokens as running text. Each is a span, which `point` and `choose` hear of by its index.
 * @param {string[]} labels in which a dot is a space
 * @param {(index: number) => void} point
 * @param {(index: number) => void} choose
 */
export function runningText(labels, point, choose) {
  const text = html("div", { class: "text", role: "group" });
  const spans = labels.map((label, i) => {
    const span = html("span", {}, label.replaceAll("·", " "));
    span.addEventListener("pointermove", () => point(i));
    span.addEventListener("click", () => choose(i));
    text.append(span, label.endsWith("\\n") ? html("br") : "");
    return span;
  });
  return { text, spans };
}
