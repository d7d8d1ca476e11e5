// Modal dialogs. The browser traps the focus in one, closes it on Escape, and gives the focus back.

import { button, iconButton } from "./controls.js";
import { h } from "./dom.js";

export function openDialog(title, ...content) {
  const node = h("dialog", { "aria-label": title }, h("h2", title), content);
  node.addEventListener("close", () => node.remove());
  document.body.append(node);
  node.showModal();
  return node;
}

/**
 * A form around `fields`. `action` gets their values by name; if it throws, the form stays open
 * and shows why. Resolves to what `action` gave, or to undefined if the user backs out.
 */
export function ask({ title, text, fields, verb = "Save", isDangerous, action }) {
  const problem = h("p.problem", { role: "alert" });
  const submit = h(`button.button.${isDangerous ? "danger" : "primary"}`, { type: "submit" }, verb);
  const cancel = button("Cancel", () => resolve(dialog.close()));
  const form = h(
    "form.stack",
    text && h("p.muted", text),
    fields,
    problem,
    h("footer", cancel, submit),
  );
  const dialog = openDialog(title, form);
  const { promise, resolve } = Promise.withResolvers();
  dialog.addEventListener("close", () => resolve());
  form.querySelector(":is(input, textarea):invalid")?.focus();
  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (submit.ariaBusy) return;
    [submit.ariaBusy, problem.textContent] = ["true", ""];
    try {
      resolve((await action(Object.fromEntries(new FormData(form)))) ?? true);
      dialog.close();
    } catch (error) {
      const isStale = error.status === 412;
      problem.textContent = isStale ? "This has changed meanwhile. Open it again." : error.message;
    }
    submit.ariaBusy = null;
  });
  return promise;
}

export const confirmDeletion = (title, text, action) =>
  ask({ title, text, verb: "Delete", isDangerous: true, action });

export const deleteButton = (name, text, action, title = `Delete ${name}?`) =>
  iconButton("trash", `Delete ${name}`, () => confirmDeletion(title, text, action));

export function inform(title, ...content) {
  const close = button("Close", () => dialog.close());
  const dialog = openDialog(title, h("div.stack", content, h("footer", close)));
  return dialog;
}
