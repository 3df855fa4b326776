// The recipes screen lists the recipes and switches between them, or edits one, beside the chosen camera's picture.

import { chosenCamera, onCameraChange } from "../common/cameras.js";
import { request } from "../common/connection.js";
import { confirm, reporting, toast } from "../common/dialogs.js";
import { $, $$, button, fill, make, update } from "../common/dom.js";
import { counted } from "../common/format.js";
import { currentScreen, onScreenChange } from "../common/navigation.js";
import { activeRecipe, onRecipesChange, recipes, refreshRecipes, switchRecipe } from "../common/recipes.js";
import { onStatus } from "../common/status.js";
import { inPageWords } from "../common/wording.js";
import { drawResult } from "../picture/overlay.js";
import { CameraStream } from "../picture/stream.js";
import { RecipeEditor } from "./editor.js";
import { fields, form, modelRows } from "./form.js";

let stream = null;
let editor = null;

export const hasUnsavedWork = () => Boolean(editor?.hasUnsavedWork);

/** Draw the active recipe's result, or else the found parts and the recipe that is being edited. */
function paint(painter) {
  const { result, outlines } = stream.frame;
  if (!editor) return drawResult(painter, stream.frame);
  drawResult(painter, { result: { detections: result.detections, unknown: [] }, outlines });
  editor.draw(painter);
}

function showCamera() {
  if (stream?.camera !== chosenCamera) {
    stream?.run(false);
    stream = chosenCamera == null ? null : new CameraStream(chosenCamera, () => {});
    if (stream) stream.viewer.paint = paint;
    fill($("#recipe-picture"), stream?.viewer.element ?? make("div.empty", "No camera has sent a frame yet."));
    editor?.useStream(stream);
  }
  stream?.run(currentScreen === "recipes");
  refresh();
}

function setEditor(next) {
  editor = next;
  stream?.viewer.use({});
  editor?.useStream(stream);
  for (const selector of ["#recipe-form", "#recipe-bar", "#recipe-hint"]) $(selector).hidden = !editor;
  $("#recipe-list").hidden = Boolean(editor);
  stream?.viewer.redraw();
  refresh();
}

function summaryOf({ recipe: { search = {}, job = {} }, empty_scene }) {
  return [
    search.models ? counted(search.models.length, "model") : "the camera's models",
    job.zones?.length > 0 && counted(job.zones.length, "zone"),
    job.slots?.length > 0 && counted(job.slots.length, "slot"),
    job.anchor && "anchor",
    empty_scene && "empty scene",
    job.conveyor && "conveyor",
  ]
    .filter(Boolean)
    .join(" · ");
}

async function removeRecipe(name) {
  const text = make("p", "Its zones, slots and empty scene go with it. This cannot be undone.");
  if (!(await confirm(`Remove the recipe ${name}?`, text, "Remove"))) return;
  await request("remove_recipe", { name });
  await refreshRecipes();
}

function recipeCard(entry) {
  const { name, number, problem, stored } = entry;
  const isActive = activeRecipe(chosenCamera) === name;
  const action = (kind, text, run) => button(kind, text, reporting(run));
  return make(
    isActive ? "section.recipe.active" : "section.recipe",
    { ariaLabel: name },
    make(
      "div.heading",
      make("h2", name, number && make("small", ` no. ${number}`)),
      isActive && make("span.tag.good", "running"),
    ),
    make("p.quiet", summaryOf(entry)),
    problem && make("p.note.bad", inPageWords(problem)),
    make(
      "div.row",
      chosenCamera != null &&
        action("button", isActive ? "Stop" : "Run", () => switchRecipe(chosenCamera, isActive ? "" : name)),
      action("button", "Edit", () => setEditor(new RecipeEditor(entry))),
      stored && !isActive && action("button.danger", "Remove", () => removeRecipe(name)),
    ),
  );
}

function refresh() {
  $("#screens [value=recipes]").classList.toggle("unsaved", hasUnsavedWork());
  if (currentScreen !== "recipes") return;
  stream?.showBadge();
  if (editor) return editor.showState();
  const help = "A recipe says what a camera is doing: which models it looks for, where, and what it expects.";
  const none = make("div.empty", make("strong", "There is no recipe yet"), make("span", help));
  update($("#recipe-cards"), recipes.length ? recipes.map(recipeCard) : none);
}

/** Handle Esc and Cancel. */
export async function cancel() {
  if (!editor || editor.cancelDrawing()) return;
  const text = make("p", "Your last changes to this recipe have not been saved.");
  if (!hasUnsavedWork() || (await confirm("Discard your work?", text, "Discard", "Keep it"))) setEditor(null);
}

form.oninput = () => editor.changed();
form.addEventListener("focusin", () => stream?.viewer.redraw());
form.onsubmit = async (event) => {
  event.preventDefault();
  if (!(await editor.save())) return;
  toast(`Saved the recipe ${fields.text("recipe")}.`, "good");
  setEditor(null);
};
for (const tool of $$("#recipe-tools button")) tool.onclick = () => editor.chooseTool(tool.value);
$("#new-recipe").onclick = () => {
  setEditor(new RecipeEditor());
  fields.input("recipe").focus();
};
$("#add-recipe-model").onclick = () => modelRows.add({}).input("name").focus();
$("#teach-anchor").onclick = () => editor.teachAnchor();
$("#remove-anchor").onclick = () => editor.removeAnchor();
$("#teach-scene").onclick = () => editor.teachEmptyScene();
$("#remove-scene").onclick = () => editor.removeEmptyScene();
$("#teach-slots").onclick = () => editor.teachSlots();
$("#cancel-recipe").onclick = cancel;
onCameraChange(showCamera);
onScreenChange(showCamera);
onRecipesChange(refresh);
onStatus(refresh);
