// The page's entry point. It loads the screens, and handles what concerns them all: keys, dropped files and leaving.

import { reporting } from "./common/dialogs.js";
import { $, $$ } from "./common/dom.js";
import { currentScreen, savedChoice, showScreen } from "./common/navigation.js";
import { watchStatus } from "./common/status.js";
import "./health/screen.js";
import "./history/screen.js";
import "./library/screen.js";
import { importModels, isLibraryFile } from "./library/transfer.js";
import * as live from "./live/screen.js";
import * as recipes from "./recipes/screen.js";
import * as teach from "./teach/screen.js";

const screensWithWork = { live, teach, recipes };

/** Handle a key. A button declares its own key in `aria-keyshortcuts`, which works while the button is shown. */
function onKey(event) {
  if (event.ctrlKey || event.metaKey || event.altKey || $("dialog[open]")) return;
  if (event.target.matches("input, select")) return event.key === "Escape" && event.target.blur();
  const key = event.key === "=" ? "+" : event.key.toUpperCase();
  if (key === "ESCAPE") {
    event.preventDefault(); // Otherwise this key would also close the question that it opens.
    return screensWithWork[currentScreen]?.cancel();
  }
  if (key === "T" && currentScreen !== "teach") return teach.teachFromCamera();
  if (key === "/") {
    event.preventDefault();
    showScreen("library");
    return $("#search").focus();
  }
  for (const button of $$("[aria-keyshortcuts]"))
    if (button.ariaKeyShortcuts === key && button.checkVisibility()) button.click();
}

function onDrop(event) {
  const { files } = event.dataTransfer;
  if (!files.length) return;
  event.preventDefault();
  document.body.classList.remove("dropping");
  if (files.length > 1) throw new Error("Drop one file at a time.");
  return isLibraryFile(files[0]) ? importModels(files[0]) : teach.teachFile(files[0]);
}

document.addEventListener("keydown", reporting(onKey));
document.ondrop = reporting(onDrop);
document.ondragleave = () => document.body.classList.remove("dropping");
document.ondragover = (event) => {
  if (!event.dataTransfer.types.includes("Files")) return;
  event.preventDefault();
  document.body.classList.add("dropping");
};
window.onbeforeunload = (event) => {
  if (Object.values(screensWithWork).some((screen) => screen.hasUnsavedWork?.())) event.preventDefault();
};

showScreen(savedChoice("screen"));
watchStatus();
