// The to-do list of a session's folder, which the user and all its agents share.

import { call, getAll, path } from "./api.js";
import { attempt, button, empty, iconButton } from "./controls.js";
import { ask, deleteButton } from "./dialog.js";
import { h } from "./dom.js";
import { checkbox, input, textarea } from "./fields.js";
import { folderName } from "./format.js";
import { heading, loaded, panel, row, rows } from "./panel.js";
import { sessionLink } from "./router.js";

const ITEMS = "/extensions/work/items";
const STATUSES = ["open", "active", "blocked", "done", "cancelled"];

/** Each item after its parent, with its depth. */
function nested(items) {
  const children = Map.groupBy(items, (item) => item.value.parent_id);
  const [ordered, todo] = [[], (children.get(null) ?? []).map((item) => [item, 0]).reverse()];
  while (todo.length) {
    const [item, depth] = todo.pop();
    ordered.push([item, depth]);
    todo.push(...(children.get(item.value.id) ?? []).map((child) => [child, depth + 1]).reverse());
  }
  return ordered;
}

export function workPane(conversation, signal) {
  const query = () => ({ workspace: conversation.session.workspace });
  const change = (method, item, body) =>
    call(method, item ? ITEMS + path`/${item.value.id}` : ITEMS, {
      query: query(),
      etag: item?.etag,
      body,
    }).finally(content.reload);

  const edit = (item) =>
    ask({
      title: item ? "Edit the item" : "Add an item",
      fields: [
        input("title", "Title", { value: item?.value.title, required: true }),
        textarea("notes", "Notes", { value: item?.value.notes }),
        checkbox("tell", "Tell this session's agent, which wakes it"),
      ],
      action: ({ title, notes, tell }) =>
        change(item ? "PATCH" : "POST", item, {
          title,
          notes,
          notify_session_id: tell && conversation.id,
        }),
    });

  function view([item, depth]) {
    const { title, notes, status, session_id: claimant } = item.value;
    const onchange = (event) =>
      attempt(() => change("PATCH", item, { status: event.target.value }));
    const options = STATUSES.map((each) => h("option", { selected: each === status }, each));
    const node = row(
      title,
      [
        h("p.plain", notes),
        claimant && h("a", { href: sessionLink(claimant) }, "Claimed by an agent"),
      ],
      h("select", { "aria-label": `Status of ${title}`, onchange }, options),
      iconButton("edit", `Edit ${title}`, () => edit(item)),
      deleteButton(title, title, () => change("DELETE", item), "Delete this item?"),
    );
    node.dataset.depth = depth;
    node.classList.toggle("finished", status === "done" || status === "cancelled");
    return node;
  }

  const draw = (items) =>
    items.length
      ? rows(nested(items).map(view))
      : empty("Nothing to do", "Items outlast sessions. Agents can add, claim and finish them.");
  const content = loaded(() => getAll(ITEMS, query()), draw, signal);
  conversation.stale.listen(content.reload, signal);
  const text = `The to-do list that you and all agents in ${folderName(query().workspace)} share.`;
  return panel(
    heading(
      "Work",
      text,
      button("Add an item", () => edit()),
    ),
    content,
  );
}
