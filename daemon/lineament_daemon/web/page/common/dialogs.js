// Shows short messages, and asks the user questions.

import { $, button, fill, make } from "./dom.js";

const TOAST_MS = 6000; // A message is shown this long.
const TOAST_WITH_UNDO_MS = 12000; // A message with an Undo button is shown this long.
const MAX_TOASTS = 2; // At most this many messages are shown at once.

/** Show a short message for a while. If `undo` is given, an Undo button calls it. */
export function toast(text, severity, undo) {
  const note = make(`div.note.${severity}`, make("span", text));
  const undoAndClose = async () => {
    await undo();
    note.remove();
  };
  if (undo) note.append(button("button", "Undo", reporting(undoAndClose)));
  fill($("#toasts"), [...$("#toasts").children].slice(1 - MAX_TOASTS), note);
  setTimeout(() => note.remove(), undo ? TOAST_WITH_UNDO_MS : TOAST_MS);
}

/** Wrap an event handler so that its errors are shown to the user. */
export function reporting(action) {
  return async (...args) => {
    try {
      await action(...args);
    } catch (error) {
      toast(error.message, "bad");
    }
  };
}

/** Ask a question, and return whether the user pressed the button `yes`. Esc counts as the button `no`. */
export function confirm(title, content, yes, no = "Cancel") {
  const buttons = [make("button.danger", { value: "yes" }, yes), make("button", { autofocus: true }, no)];
  const form = make("form", { method: "dialog" }, make("h2", title), content, make("div.row.end", buttons));
  return showDialog(make("dialog", { ariaLabel: title }, form)).then((value) => value === "yes");
}

/** Show a dialog until it is closed, and return the value of the button that closed it. */
export function showDialog(dialog) {
  document.body.appendChild(dialog).showModal();
  return new Promise((resolve) => {
    dialog.onclose = () => {
      dialog.remove();
      resolve(dialog.returnValue);
    };
  });
}

/** Create a scrolling list of names for a question. */
export function nameList(names) {
  const items = names.map((name) => make("li", name));
  return make("ul.names", items);
}
