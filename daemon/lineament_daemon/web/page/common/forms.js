// Reads and writes form fields, and keeps lists of rows that the user can add to and remove from.

import { $, $$, fill } from "./dom.js";

/** The fields inside one element, by their names. Several inputs of one name hold the numbers of a point or range. */
export class Fields {
  constructor(element) {
    this.element = element;
  }

  /** Return what a list's row keeps beside its fields. */
  get data() {
    return this.element.data;
  }

  /** Return the first input of this name. */
  input(name) {
    return $(`[name=${name}]`, this.element);
  }

  /** Return an input's text, or null if it is empty. */
  text(name) {
    return this.input(name).value.trim() || null;
  }

  number(name) {
    return this.numbers(name)?.[0] ?? null;
  }

  /** Return the values of all inputs of this name, or null if any is empty. */
  numbers(name) {
    const values = $$(`[name=${name}]`, this.element).map((input) => input.valueAsNumber);
    return values.some(Number.isNaN) ? null : values;
  }

  /** Write values by name. A list fills the inputs of that name in turn, and null clears them. */
  set(values) {
    for (const [name, value] of Object.entries(values))
      $$(`[name=${name}]`, this.element).forEach((input, index) => {
        if (input.type === "checkbox") input.checked = Boolean(value);
        else input.value = (Array.isArray(value) ? value[index] : value) ?? "";
      });
  }
}

/** A list of rows, each a copy of a template. The row that was last added or used is the selected one. */
export class RowList {
  constructor(container, template) {
    Object.assign(this, { container, template });
    container.addEventListener("focusin", ({ target }) => this.select(target.closest(".list-row")));
  }

  /** Return the Fields of each row. */
  get rows() {
    return [...this.container.children].map((row) => new Fields(row));
  }

  get selected() {
    return this.rows.find(({ element }) => element.classList.contains("selected")) ?? this.rows.at(-1);
  }

  select(element) {
    for (const row of this.container.children) row.classList.toggle("selected", row === element);
  }

  /** Add a row with these values, select it, and return its Fields. */
  add(values) {
    const row = this.#create(values);
    this.select(row.element);
    row.element.closest("details")?.setAttribute("open", "");
    row.element.scrollIntoView({ block: "nearest" });
    return row;
  }

  /** Create a row. It keeps `data` as it is. Removing it later counts as input to the form. */
  #create({ data, ...values }) {
    const row = new Fields(this.container.appendChild(this.template.content.firstElementChild.cloneNode(true)));
    row.set(values);
    row.element.data = data;
    $(".remove", row.element).onclick = () => {
      row.element.remove();
      this.container.dispatchEvent(new Event("input", { bubbles: true }));
    };
    return row;
  }

  /** Replace all rows. */
  reset(rows = []) {
    fill(this.container);
    for (const values of rows) this.#create(values);
  }

  /** Return the first name of the form `stem`, `stem2`, `stem3` that no row has. */
  unusedName(stem) {
    const taken = new Set(this.rows.map((row) => row.text("name")));
    for (let number = 1; ; number++) {
      const name = number === 1 ? stem : `${stem}${number}`;
      if (!taken.has(name)) return name;
    }
  }
}
