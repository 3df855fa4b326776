// The teaching screen holds one editor at a time. Its work stays while the user looks at other screens.

import { chosenCamera } from "../common/cameras.js";
import { request } from "../common/connection.js";
import { confirm, reporting } from "../common/dialogs.js";
import { $, $$, make, onFileChosen } from "../common/dom.js";
import { removeModels } from "../common/models.js";
import { currentScreen, showScreen } from "../common/navigation.js";
import { onStatus, status } from "../common/status.js";
import { Still, bitmapOf } from "../common/still.js";
import { exportModels } from "../library/transfer.js";
import { Viewer } from "../picture/viewer.js";
import { addGauge } from "./gauges.js";
import { NewModelEditor } from "./new-model.js";
import { addPickPoint } from "./pick-points.js";
import { fields, form } from "./settings.js";
import { StoredModelEditor } from "./stored-model.js";

const viewer = new Viewer("Picture to teach from");
let editor = null;
let returnScreen = "live";

export const hasUnsavedWork = () => Boolean(editor?.hasUnsavedWork);

/** Return whether the open editor may be closed. If it has unsaved work, the user decides. */
async function mayClose() {
  if (!hasUnsavedWork()) return true;
  const text = make("p", `What you have set up for ${fields.text("model") ?? "the new part"} has not been saved.`);
  return confirm("Discard your work?", text, "Discard", "Keep it");
}

/** Replace the editor by the one that `create` returns. Null leaves the screen without one. */
function setEditor(create) {
  editor?.close();
  editor = create?.();
  $("#teach-start").hidden = Boolean(editor);
  $("#teach-editor").hidden = !editor;
  if (editor) {
    if (currentScreen !== "teach") returnScreen = currentScreen;
    showScreen("teach");
    $("#teach-title").textContent = editor instanceof StoredModelEditor ? "Edit the model" : "Teach a part";
  }
  refresh();
}

/** Teach from a still. A `name` and a `box` fill the form, and another `viewer` passes on its zoom. */
export async function teachStill(still, { name = "", box = null, viewer: source } = {}) {
  if (!(await mayClose())) return showScreen("teach");
  viewer.show(still.jpeg && (await bitmapOf(still.jpeg)), still.size);
  if (source) viewer.copyViewFrom(source);
  else viewer.fit();
  setEditor(() => new NewModelEditor(viewer, still, name, box));
  (box ? fields.input("model") : viewer.canvas).focus();
}

export async function teachFile(file) {
  await teachStill(await Still.upload(file), { name: file.name.replace(/\.[^.]*$/, "") });
}

export async function teachFromCamera() {
  if (chosenCamera != null) await teachStill(await Still.freeze(chosenCamera));
}

export async function editModel(name) {
  const model = await request("model", { name, with_mask: true });
  if (!(await mayClose())) return showScreen("teach");
  viewer.show(null, null);
  setEditor(() => new StoredModelEditor(viewer, model));
  viewer.canvas.focus();
}

function finish(screen) {
  setEditor(null);
  showScreen(screen);
}

/** Handle Esc and Cancel. */
export async function cancel() {
  if (editor && (await mayClose())) finish(returnScreen);
}

function refresh() {
  $("#teach-camera").disabled = chosenCamera == null;
  $("#screens [value=teach]").classList.toggle("unsaved", hasUnsavedWork());
  if (!editor) return;
  viewer.setBadge(editor.badge);
  if (status) editor.retry();
}

form.oninput = ({ target }) => editor.onInput(target.name);
form.onsubmit = reporting(async (event) => {
  event.preventDefault();
  form.inert = true; // A second Enter would save twice.
  const saved = await editor.save().finally(() => (form.inert = false));
  if (saved) finish(editor instanceof StoredModelEditor ? returnScreen : chosenCamera == null ? "library" : "live");
});
for (const tool of $$("#tools button")) tool.onclick = () => editor.chooseTool(tool.value);
$("#add-pick-point").onclick = () => {
  addPickPoint();
  editor.chooseTool("pick");
  editor.changed();
};
$("#add-gauge").onclick = () => {
  addGauge(editor.gaugeUnit);
  editor.chooseTool("gauge");
  editor.changed();
};
$("#undo-stroke").onclick = () => {
  editor.mask.strokes.pop();
  editor.changed();
};
$("#export-model").onclick = () => exportModels([editor.model.name]);
$("#remove-model").onclick = async () => {
  if (!(await mayClose())) return;
  await removeModels([editor.model.name]);
  finish(returnScreen);
};
$("#cancel-teaching").onclick = cancel;
$("#teach-camera").onclick = reporting(teachFromCamera);
$("#teach-file").onclick = () => $("#teach-file-input").click();
onFileChosen($("#teach-file-input"), reporting(teachFile));
$("#teach-picture").append(viewer.element);
onStatus(refresh);
