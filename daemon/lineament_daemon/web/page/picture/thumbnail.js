// Draws small pictures of models, with what they have learnt.

import { request } from "../common/connection.js";
import { bitmapOf } from "../common/still.js";
import { Painter } from "./painter.js";

const WIDTH_PX = 320;
const HEIGHT_PX = 240;
const LINE_SCALE = 1.25; // The canvas is shown reduced, so its lines are drawn this much thicker.

/** Draw a box of a picture of this size on a canvas, with the outlines in the daemon's description of a model. */
export function drawCloseUp(canvas, bitmap, size, box, model) {
  Object.assign(canvas, { width: WIDTH_PX, height: HEIGHT_PX });
  const painter = Painter.fitted(canvas, box, LINE_SCALE);
  painter.picture(bitmap, size);
  painter.model(model);
}

/** Draw one of a model's examples on a canvas, and return the daemon's description of the model. */
export async function drawThumbnail(canvas, name, example = 0) {
  const model = await request("model", { name, example, most_px: WIDTH_PX });
  const bitmap = await bitmapOf(model.jpeg);
  drawCloseUp(canvas, bitmap, model.size, [0, 0, ...model.size], model);
  bitmap.close();
  return model;
}
