// Switches between the screens, and keeps the user's choices in the address, so that they survive a reload.

import { $, $$ } from "./dom.js";

const listeners = [];

/** The name of the screen that is shown. */
export let currentScreen = null;

export const savedChoice = (key) => new URLSearchParams(location.hash.slice(1)).get(key);

/** Put a choice into the address. Null takes it out. */
export function saveChoice(key, value) {
  const choices = new URLSearchParams(location.hash.slice(1));
  if (value == null) choices.delete(key);
  else choices.set(key, value);
  history.replaceState(null, "", `#${choices}`);
}

export const onScreenChange = (listener) => listeners.push(listener);

/** Show the named screen, or the live one if there is no such screen. */
export function showScreen(name) {
  const tabs = $$("#screens button");
  currentScreen = tabs.some((tab) => tab.value === name) ? name : "live";
  for (const tab of tabs) {
    tab.ariaCurrent = tab.value === currentScreen ? "page" : null;
    $(`#${tab.value}`).hidden = tab.value !== currentScreen;
  }
  saveChoice("screen", currentScreen);
  for (const listener of listeners) listener();
}

for (const tab of $$("#screens button")) tab.onclick = () => showScreen(tab.value);
