// Draws a small picture of a model, with what it has learnt.

import { request } from "../common/connection.js";
import { bitmapOf } from "../common/still.js";
import { Painter } from "./painter.js";

const WIDTH_PX = 320;
const HEIGHT_PX = 240;
const LINE_SCALE = 1.5; // The canvas is shown reduced, so its lines are drawn this much thicker.

/** Draw one of a model's examples on a canvas, and return the daemon's description of the model. */
export async function drawThumbnail(canvas, name, example = 0) {
  const model = await request("model", { name, example, most_px: WIDTH_PX });
  const bitmap = await bitmapOf(model.jpeg);
  Object.assign(canvas, { width: WIDTH_PX, height: HEIGHT_PX });
  const painter = Painter.fitted(canvas, model.size, LINE_SCALE);
  painter.picture(bitmap, model.size);
  painter.model(model);
  bitmap.close();
  return model;
}
