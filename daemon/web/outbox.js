// Inputs on their way. Each is saved with its ID, and sent under it until the daemon has decided.
//
// Any tab that opens takes up what is saved. The daemon runs an ID once, however often it comes.

import { call, LONG_WAIT_MS, newId, path, persist } from "./api.js";
import { Topic } from "./pacing.js";
import { shelf } from "./storage.js";

const ACCEPTED_KEPT_MAX = 64;

export const outboxChanged = new Topic();

/** `{id, sessionId, body}`, with an acceptance `order`, a `refusal`, or a `delay`'s reason. */
const inputs = new Map();
/** By session, the end of the line: its inputs go one at a time, so as to stay in order. */
const lines = new Map();

/** The inputs that the browser's storage has taken. */
const saved = new WeakSet();

const keyOf = (input) => `outbox/${input.id}`;

async function save(input) {
  if (await shelf.put(keyOf(input), input)) saved.add(input);
}

addEventListener("beforeunload", (event) => {
  if ([...inputs.values()].some((each) => !each.order && !saved.has(each))) event.preventDefault();
});

export const sentTo = (sessionId) =>
  [...inputs.values()].filter((input) => input.sessionId === sessionId);

async function deliver(input) {
  const { id, sessionId, body } = input;
  const waitMs = body.images?.length ? LONG_WAIT_MS : undefined;
  const explain = (error) => {
    input.delay = error.status >= 500 ? error.message : null;
    outboxChanged.tell();
    throw error;
  };
  try {
    const put = () =>
      call("PUT", path`/sessions/${sessionId}/inputs/${id}`, { body, waitMs }).catch(explain);
    input.order = (await persist(put)).acceptance_order;
    await shelf.remove(keyOf(input));
  } catch (error) {
    if (error.status === 401) return; // it goes after the next sign-in
    input.refusal = error.message;
    await save(input);
  }
  const accepted = [...inputs.values()].filter((each) => each.order);
  for (const old of accepted.slice(0, -ACCEPTED_KEPT_MAX)) inputs.delete(old.id);
  outboxChanged.tell();
}

function enqueue(input) {
  inputs.set(input.id, input);
  if (!input.refusal) {
    const ahead = lines.get(input.sessionId) ?? Promise.resolve();
    lines.set(
      input.sessionId,
      ahead.then(() => deliver(input)),
    );
  }
  outboxChanged.tell();
}

/** Returns once the input is stored in this browser, or else held by this tab. */
export async function post(sessionId, body) {
  const input = { id: newId(), sessionId, body };
  await save(input);
  enqueue(input);
}

/** Forget an input that was refused or cancelled. Gives its body, if this tab has that. */
export function takeBack(id) {
  const input = inputs.get(id);
  inputs.delete(id);
  if (input) shelf.remove(keyOf(input));
  outboxChanged.tell();
  return input?.body;
}

export async function resumeOutbox() {
  const refused = [...inputs.values()].filter((input) => input.refusal && saved.has(input));
  const stored = await shelf.under("outbox/");
  // One that another tab has edited or discarded must not be offered again here.
  for (const { id } of refused) if (!stored.some((each) => each.id === id)) inputs.delete(id);
  for (const input of stored.filter(({ id }) => !inputs.has(id))) {
    saved.add(input);
    enqueue(input);
  }
  outboxChanged.tell();
}
