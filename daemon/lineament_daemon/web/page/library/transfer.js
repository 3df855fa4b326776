// Exports models to a file, and imports them from one.

import { readForUpload, request } from "../common/connection.js";
import { confirm, nameList, reporting } from "../common/dialogs.js";
import { download, make } from "../common/dom.js";
import { counted } from "../common/format.js";
import { describeModels, reportChange } from "../common/models.js";

export const isLibraryFile = (file) => /\.db$/i.test(file.name);

export const exportModels = reporting(async (models) => {
  const { data } = await request("export", { models });
  download(`${models.length === 1 ? models[0] : "models"}.db`, [data]);
});

/** Ask about each model that an import would replace. Return the request's fields, or null if the user backs out. */
async function decideConflicts({ models, conflicts }) {
  const boxes = conflicts.map((name) => make("input", { type: "checkbox", value: name }));
  const content = [
    make("p", "The library has different models with these names. Tick those to replace. The others stay as they are."),
    nameList(boxes.map((box) => make("label.check", box, box.value))),
  ];
  if (!(await confirm("Replace models?", content, "Import"))) return null;
  const kept = new Set(boxes.filter((box) => !box.checked).map((box) => box.value));
  const isImported = (name) => !kept.has(name);
  return { models: models.filter(isImported), replace_models: conflicts.filter(isImported) };
}

export async function importModels(file) {
  const data = await readForUpload(file);
  const reply = await request("import", { data }).catch(async (error) => {
    if (!error.reply?.conflicts) throw error;
    const decision = await decideConflicts(error.reply);
    return decision && request("import", { data, ...decision });
  });
  if (!reply) return;
  const unchanged = reply.unchanged ? ` The library already had ${counted(reply.unchanged, "identical model")}.` : "";
  reportChange(`Imported ${describeModels(reply.models) || "nothing"}.${unchanged}`, reply);
}
