// Small helpers for building the page. Text only ever becomes text nodes, so a name cannot turn into markup.

const DOWNLOAD_URL_MS = 60000; // A downloaded file's URL is released after this time.

export const $ = (selector, parent = document) => parent.querySelector(selector);
export const $$ = (selector, parent = document) => [...parent.querySelectorAll(selector)];
export const sleep = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

/** Create an element. `kind` is a tag with its classes, such as "p.note.bad". A leading map sets its properties. */
export function make(kind, ...children) {
  const [tag, ...classes] = kind.split(".");
  const element = document.createElement(tag);
  element.classList.add(...classes);
  const properties = children[0]?.constructor === Object ? children.shift() : {};
  return Object.assign(fill(element, children), properties);
}

export const button = (kind, content, onclick) => make(kind, { type: "button", onclick }, content);

/** Replace an element's children, leave out the empty ones, and return the element. */
export function fill(element, ...children) {
  element.replaceChildren(...children.flat(Infinity).filter(Boolean));
  return element;
}

/** Like `fill`, but change only what differs, so that selected text and a pressed button survive a periodic update. */
export function update(element, ...children) {
  patchChildren(element, make("div", children));
}

function patchChildren(shown, wanted) {
  const nodes = [...wanted.childNodes];
  while (shown.childNodes.length > nodes.length) shown.lastChild.remove();
  nodes.forEach((node, index) => {
    const old = shown.childNodes[index];
    if (!old) shown.append(node);
    else if (!old.cloneNode().isEqualNode(node.cloneNode())) old.replaceWith(node);
    else patchChildren(Object.assign(old, { onclick: node.onclick }), node);
  });
}

/** Create a table from column names and rows of cells. */
export function table(kind, header, rows) {
  const cells = (tag, row) => row.map((cell) => make(tag, cell));
  const body = rows.map((row) => make("tr", cells("td", row)));
  return make(kind, make("thead", make("tr", cells("th", header))), make("tbody", body));
}

/** Create a list of terms and descriptions, without those that have no value. */
export function facts(pairs) {
  const entries = Object.entries(pairs).map(([name, value]) => value && [make("dt", name), make("dd", value)]);
  return make("dl.facts", entries);
}

/** Create a row of large figures. Each is a name, a value, and optionally a unit. */
export function figures(entries) {
  const figure = ([name, value, unit]) => make("div", make("dt", name), make("dd", value, unit && make("small", unit)));
  return make("dl.figures", entries.map(figure));
}

/** Create a horizontal bar that is filled to a share from 0 to 1. */
export function meter(share) {
  const bar = make("i");
  bar.style.width = `${Math.round(100 * Math.min(share, 1))}%`;
  return make("div.meter", bar);
}

/** Give a <select> these pairs of value and label, and keep its choice if that is still offered. */
export function setOptions(select, pairs) {
  const chosen = select.value;
  update(
    select,
    pairs.map(([value, label]) => new Option(label, value)),
  );
  if (pairs.some(([value]) => value === chosen)) select.value = chosen;
}

/** Hand some pieces of bytes to the browser as one file to save. */
export function download(filename, pieces) {
  const href = URL.createObjectURL(new Blob(pieces));
  make("a", { href, download: filename }).click();
  setTimeout(() => URL.revokeObjectURL(href), DOWNLOAD_URL_MS);
}

/** Call `onFile` with the file that the user chooses in a file input, also when it is the same one again. */
export function onFileChosen(input, onFile) {
  input.onchange = () => input.files.length && onFile(input.files[0]).finally(() => (input.value = ""));
}
