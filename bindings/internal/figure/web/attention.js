// What attention adds to a heat map: the text, coloured by where one token looks, and that token's top keys.

import { bar, exact, html, onKeys, runningText, tint } from "./core.js";
import { indexName } from "./values.js";

/**
 * Only the differences of scores matter, so their bars run from a stub for the lowest to the whole for the highest.
 * @param {number[]} scores
 * @returns {(score: number) => number}
 */
function placeAmong(scores) {
  const stub = 0.04;
  const finite = scores.filter(Number.isFinite);
  const low = finite.reduce((least, v) => Math.min(least, v), Infinity);
  const high = finite.reduce((most, v) => Math.max(most, v), -Infinity);
  return (score) => (high > low ? stub + ((1 - stub) * (score - low)) / (high - low) : 1);
}

/** @param {import("./heat.js").HeatView} view whose axes are heads, queries and keys */
export function attention(view) {
  const { values } = view;
  const [heads, queries, keys] = values.axes;
  const positions = queries.numbers ?? [];
  const { scores } = view.data;
  const signed = view.data.scale.low < 0;
  const ranking = html("div", { class: "ranking" });

  /** A token that was not traced as a query can still be chosen as a key. @param {number} key */
  const choose = (key) => {
    const query = positions.indexOf(key);
    view.choose([view.at[0], query < 0 ? view.at[1] : query, key]);
  };
  const { text, spans } = runningText(view.data.texts, (key) => view.show(view.moved(2, key)), choose);
  text.ariaLabel = "The text, coloured by where the outlined token looks";
  const hint = html("div", { class: "faint" }, "Click a head, and a token to see where it looks.");
  /** @param {number} by */
  const step = (by) => {
    view.step(1, by);
    spans[positions[view.at[1]]]?.scrollIntoView({ block: "nearest" });
  };
  text.addEventListener("pointerleave", () => view.show(view.at));
  onKeys(text, {
    ArrowLeft: (stride) => step(-stride),
    ArrowRight: (stride) => step(stride),
    ArrowUp: () => view.step(0, -1),
    ArrowDown: () => view.step(0, 1),
  });

  let shown = "";
  view.watchers.push(([head, query]) => {
    if (shown === `${head} ${query}`) {
      return;
    }
    shown = `${head} ${query}`;
    const stored = spans.map((_, key) => values.get([head, query, key]));
    const row = stored.map((v) => (v === -Infinity ? 0 : v));
    const largest = row.reduce((most, v) => Math.max(most, Math.abs(v) || 0), 0) || 1;
    spans.forEach((span, key) => {
      span.style.background = tint(row[key] / largest, signed);
      span.classList.toggle("chosen", key === positions[query]);
    });
    const top = values.largest([head, query, 0]).filter(({ value }) => value !== (scores ? -Infinity : 0));
    const share = scores ? placeAmong(stored) : (/** @type {number} */ value) => value;
    ranking.replaceChildren(
      html("p", { class: "caption" }, `In head ${indexName(heads, head)}, ${indexName(queries, query)} looks at`),
      ...top.map(({ index, value }) =>
        html("div", {}, html("span", {}, indexName(keys, index)), html("b", {}, exact(value)), bar(share(value))),
      ),
    );
  });
  return html("div", { class: "looks" }, html("div", {}, hint, text), ranking);
}
