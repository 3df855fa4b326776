// The library screen lists the models, exports, imports and removes them, and undoes recent changes.

import { request } from "../common/connection.js";
import { confirm, nameList, reporting } from "../common/dialogs.js";
import { $, button, make, onFileChosen, update } from "../common/dom.js";
import { counted, timeOfDay, whole } from "../common/format.js";
import {
  describeModels,
  matchingModels,
  modelNames,
  onModelsChange,
  removeModels,
  undoChange,
} from "../common/models.js";
import { currentScreen, onScreenChange } from "../common/navigation.js";
import { editModel } from "../teach/screen.js";
import { Gallery } from "./gallery.js";
import { exportModels, importModels } from "./transfer.js";

const ACTION_LABELS = {
  teach: "Taught",
  replace: "Replaced",
  example: "Added an example to",
  counter_example: "Added a counter-example to",
  edit: "Edited",
  remove: "Removed",
  import: "Imported",
};

const gallery = new Gallery($("#gallery"), reporting(editModel), showButtons);
const shownNames = () => matchingModels($("#search").value.trim());

function showButtons() {
  const { size } = gallery.ticked;
  const count = size || shownNames().length;
  Object.assign($("#export-models"), { textContent: `Export ${counted(count, "model")}`, disabled: !count });
  Object.assign($("#remove-models"), { textContent: `Remove ${counted(size, "model")}`, hidden: !size });
}

function showModels() {
  const names = shownNames();
  const all = counted(modelNames.size, "model");
  $("#matches").textContent = names.length < modelNames.size ? `${whole(names.length)} of ${all}` : all;
  $("#no-models").hidden = modelNames.size > 0;
  gallery.show(names);
  showButtons();
}

function changeRow({ undo, action, models, count, time_ns }) {
  const text =
    action === "rename"
      ? `Renamed ${models.join(" to ")}`
      : `${ACTION_LABELS[action]} ${describeModels(models, count)}`;
  const onUndo = reporting(() => undoChange(undo));
  return make("li", make("span", text, make("small", timeOfDay(time_ns / 1e9))), button("button", "Undo", onUndo));
}

async function showChanges() {
  if (currentScreen !== "library") return;
  const reply = await request("changes").catch(() => null); // The list is loaded again when the connection is back.
  if (!reply) return;
  const none = make("li.quiet", "Nothing has been changed since the daemon started.");
  update($("#changes"), reply.changes.length ? reply.changes.map(changeRow) : none);
}

$("#search").oninput = () => {
  $("#gallery").scrollTop = 0;
  showModels();
};
$("#export-models").onclick = () => exportModels(gallery.ticked.size ? [...gallery.ticked] : shownNames());
$("#remove-models").onclick = async () => {
  const names = [...gallery.ticked];
  if (await confirm(`Remove ${counted(names.length, "model")}?`, nameList(names), "Remove")) removeModels(names);
};
$("#import-models").onclick = () => $("#import-file-input").click();
onFileChosen($("#import-file-input"), reporting(importModels));
onScreenChange(showChanges);
onModelsChange(() => {
  gallery.ticked = new Set([...gallery.ticked].filter((name) => modelNames.has(name)));
  gallery.invalidate();
  showModels();
  showChanges();
});
