// Keeps the names of the library's models, and reports and undoes changes to them.

import { request } from "./connection.js";
import { confirm, reporting, toast } from "./dialogs.js";
import { $, fill, make } from "./dom.js";
import { counted, naturalOrder } from "./format.js";
import { onStatus, refreshStatus, status } from "./status.js";
import { inPageWords } from "./wording.js";

const MAX_SUGGESTIONS = 20; // A field for a model's name suggests at most this many.
const MAX_NAMED_MODELS = 3; // A message counts the models instead of naming them if there are more.

/** The names of all models, in natural order. */
export let modelNames = new Set();

const listeners = [];
const searchKey = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
let searchKeys = [];
let revision = null;

export const onModelsChange = (listener) => listeners.push(listener);
export const describeModels = (names, count = names.length) =>
  count > MAX_NAMED_MODELS ? counted(count, "model") : names.join(", ");

/** Return the names that contain every word of the query, ignoring case and accents. */
export function matchingModels(query) {
  const words = searchKey(query).split(/\s+/);
  return [...modelNames].filter((_, index) => words.every((word) => searchKeys[index].includes(word)));
}

/** Tell the user of a change to the library, given the daemon's reply, and offer to undo it. */
export function reportChange(text, reply) {
  const warning = reply.warning ? ` ${inPageWords(reply.warning)}.` : "";
  toast(text + warning, warning ? "warn" : "good", reply.undo && (() => undoChange(reply.undo)));
  refreshStatus();
}

/** Undo a change. If its models have been changed again since, offer to keep both versions. */
export async function undoChange(undo) {
  const reply = await request("restore", { undo }).catch(async (error) => {
    if (!error.reply?.can_copy) throw error;
    const text = "Undoing would overwrite a later change. The earlier version can come back under another name.";
    const keepsBoth = await confirm("The model has been changed again", make("p", text), "Keep both");
    return keepsBoth && request("restore", { undo, as_copy: true });
  });
  if (reply) reportChange(reply.models.length ? `Restored ${describeModels(reply.models)}.` : "Undone.", reply);
}

/** Remove models from the library. */
export const removeModels = reporting(async (models) =>
  reportChange(`Removed ${describeModels(models)}.`, await request("remove", { models })),
);

async function refresh() {
  if (revision === status?.library.revision) return;
  revision = status?.library.revision;
  const reply = status && (await request("models").catch(() => (revision = null)));
  if (!reply) return;
  modelNames = new Set(reply.models.sort(naturalOrder));
  searchKeys = reply.models.map(searchKey);
  for (const listener of listeners) listener();
}

/** Fill the shared list of suggestions for the field that the user types a model's name into. */
function suggest({ target }) {
  if (target.list !== $("#model-names")) return;
  const names = matchingModels(target.value).slice(0, MAX_SUGGESTIONS);
  fill(
    target.list,
    names.map((name) => new Option(name, name)),
  );
}

onStatus(refresh);
document.addEventListener("input", suggest);
document.addEventListener("focusin", suggest);
