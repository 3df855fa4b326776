// Keeps the list of recipes, and switches a camera between them.

import { request } from "./connection.js";
import { confirm, toast } from "./dialogs.js";
import { make } from "./dom.js";
import { naturalOrder } from "./format.js";
import { onScreenChange } from "./navigation.js";
import { onStatus, refreshStatus, status } from "./status.js";

/** The daemon's description of each recipe, in natural order. */
export let recipes = [];

const listeners = [];
let loadedFor = null; // The list was loaded when the library and the active recipes were as this text says.

export const onRecipesChange = (listener) => listeners.push(listener);
export const activeRecipe = (camera) => status?.cameras[camera]?.recipe ?? null;

/** Load the list again. Without a connection, the last one stays. */
export async function refreshRecipes() {
  const reply = await request("recipes").catch(() => null);
  if (!reply) return;
  recipes = reply.recipes.sort((a, b) => naturalOrder(a.name, b.name));
  for (const listener of listeners) listener();
}

/** Switch a camera to a recipe, or with "" to none, once the user has confirmed it. */
export async function switchRecipe(camera, name) {
  const target = name ? `the recipe ${name}` : "no recipe";
  const text = make("p", "This applies at once, also to robots and PLCs. Parts that wait to be taken are withdrawn.");
  if (!(await confirm(`Switch ${camera} to ${target}?`, text, "Switch"))) return;
  await request("recipe", { camera, name });
  toast(`Switched ${camera} to ${target}.`, "good");
  await refreshStatus();
}

onScreenChange(refreshRecipes);
onStatus(() => {
  const state = status && JSON.stringify([status.library.revision, Object.keys(status.cameras).map(activeRecipe)]);
  if (state !== loadedFor) refreshRecipes();
  loadedFor = state;
});
