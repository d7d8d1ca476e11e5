// The daemon's settings, a group at a time. A change is refused if the group is not as it was read.

import { call, exchange, LONG_WAIT_MS } from "./api.js";
import { toast } from "./controls.js";

export async function readSettings(group) {
  return { group, ...(await exchange("GET", "/settings", { query: { group } })) };
}

export async function changeSettings({ group, etag }, body) {
  const options = { query: { group }, etag, body, waitMs: LONG_WAIT_MS };
  const { application } = await call("PATCH", "/settings", options);
  for (const warning of application.warnings) toast(warning.detail, "warn");
}
