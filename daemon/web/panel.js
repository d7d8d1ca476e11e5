// The parts of a screen that lists things: its heading, its rows, and their loading and failing.

import { reachability, Unreachable } from "./api.js";
import { button, empty } from "./controls.js";
import { fill, h } from "./dom.js";
import { coalesced } from "./pacing.js";

const READ_GAP_MS = 200;

/** A node that shows `draw(await load())`. Its `reload` does that again. */
export function loaded(load, draw, signal) {
  const node = h("div.stack", h("p.loading", "Loading…"));
  let [shown, wasCutOff] = [null, false];
  node.reload = coalesced(
    async () => {
      try {
        const value = await load();
        if (shown !== JSON.stringify(value)) fill(node, draw(value));
        [shown, wasCutOff] = [JSON.stringify(value), false];
      } catch (error) {
        fill(
          node,
          empty("This could not be loaded", error.message, button("Try again", node.reload)),
        );
        [shown, wasCutOff] = [null, error instanceof Unreachable];
      }
    },
    () => READ_GAP_MS,
  );
  if (signal) reachability.listen((state) => state === "up" && wasCutOff && node.reload(), signal);
  node.reload();
  return node;
}

export const panel = (...content) => h("div.scroll", h("div.column.stack.roomy", content));

export const heading = (title, text, ...actions) =>
  h("header.heading", h("div", h("h2", title), text && h("p.muted", text)), actions);

export const rows = (items) => h("ul.rows", items);

export const row = (title, detail, ...actions) =>
  h(
    "li.row",
    h("div.row-text", h("div.row-title", title), detail && h("div.row-detail", detail)),
    h("div.row-actions", actions),
  );
