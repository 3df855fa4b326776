// The rows of a model's pick points. The daemon takes and gives each as one line of text.

import { $ } from "../common/dom.js";
import { RowList } from "../common/forms.js";

const PICK_POINT = /^(?<name>.*)=(?:origin|(?<x>[^,]+),(?<y>\S+))(?: angle (?<angle>\S+))? ?(?<gripper>.*)$/;

export const pickPoints = new RowList($("#pick-points"), $("#pick-point-row"));

export const addPickPoint = () => pickPoints.add({ name: pickPoints.unusedName("pick") });

export function writePickPoints(texts) {
  const rows = texts.map((text) => PICK_POINT.exec(text).groups);
  pickPoints.reset(rows.map(({ x, y, ...rest }) => ({ ...rest, at: [x, y] })));
}

export function readPickPoints() {
  return pickPoints.rows.map((row) => {
    const position = row.numbers("at") ?? "origin";
    return `${row.text("name") ?? "pick"}=${position} angle ${row.number("angle") ?? 0} ${row.text("gripper") ?? ""}`;
  });
}
