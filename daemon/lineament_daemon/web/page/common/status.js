// Asks the daemon for its status at regular intervals, and passes it on to the screens.

import { request, stayConnected } from "./connection.js";

const PERIOD_MS = 500; // The status is requested this often.
const OVERDUE_MS = 3000; // The last status no longer counts when the next one has been awaited for this long.

/** The daemon's last status, or null while it does not answer. */
export let status = null;
/** Why the daemon has refused the connection, if it has. */
export let connectionFault = null;

const listeners = [];
let requestedAt = null;

/** Call a function about twice a second, also while the daemon does not answer. */
export const onStatus = (listener) => listeners.push(listener);

function publish(newest) {
  status = newest;
  for (const listener of listeners) listener();
}

/** Request the status now, unless a request is under way. */
export async function refreshStatus() {
  if (requestedAt != null) return publish(performance.now() - requestedAt > OVERDUE_MS ? null : status);
  requestedAt = performance.now();
  const reply = await request("status").catch(() => null);
  requestedAt = null;
  publish(reply);
}

export function watchStatus() {
  stayConnected(refreshStatus, (cause) => {
    connectionFault = cause;
    publish(null);
  });
  setInterval(() => document.hidden || refreshStatus(), PERIOD_MS);
}
