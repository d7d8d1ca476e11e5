// What the user must know on any screen: a lost connection, and the daemon's own notices.

import { call, exchange, get, reachability } from "./api.js";
import { button, callout, iconButton } from "./controls.js";
import { changeSettings, readSettings } from "./daemon-settings.js";
import { ask } from "./dialog.js";
import { h, list, show } from "./dom.js";

const DISMISSED_MAX = 1000;

export function notices() {
  const [connection, fromDaemon] = [h("div", { role: "status" }), h("div")];
  let isDown = false;

  async function dismiss(id) {
    const ui = await readSettings("ui");
    const dismissed = [...ui.value.dismissed_notices, id].slice(-DISMISSED_MAX);
    await changeSettings(ui, { dismissed_notices: dismissed });
    await load();
  }

  const offerToStopAsking = () =>
    ask({
      title: "Turn the sandbox off?",
      text: "Agents will run commands without asking, with all of your rights.",
      verb: "Turn it off",
      isDangerous: true,
      async action() {
        const { etag } = await exchange("GET", "/policy");
        await call("PATCH", "/policy", { etag, body: { sandbox: "off" } });
        await load();
      },
    });

  const draw = ({ id, kind, message }) =>
    callout(
      kind === "warning" ? "warn" : "info",
      message,
      id === "sandbox-unavailable" && button("Stop asking…", offerToStopAsking),
      iconButton("close", "Dismiss", () => dismiss(id)),
    );

  async function load() {
    const server = await get("/server").catch(() => null); // it is read again on reconnecting
    if (server) list(fromDaemon, server.notices, { key: (notice) => notice.id, draw });
  }

  reachability.listen((state) => {
    if (isDown && state === "up") load();
    isDown = state === "down";
    show(connection, isDown, () =>
      callout("warn", "Reconnecting to the daemon… What you send is kept until it is back."),
    );
  });
  load();
  return h("div.notices", connection, fromDaemon);
}
