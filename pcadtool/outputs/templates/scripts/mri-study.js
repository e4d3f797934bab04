// The study's images and their geometry. Indices are (slice, row, column), and points are patient coordinates in mm.
import { one } from "./dom.js";

export const study = JSON.parse(one("#study").textContent);

export const plus = (a, b, times = 1) => a.map((value, axis) => value + times * b[axis]);
export const apart = (a, b) => Math.hypot(...plus(a, b, -1));
export const clamp = (value, least, most) => Math.max(least, Math.min(value, most));
const product = (vector, rows) => rows.reduce((sum, row, axis) => plus(sum, row, vector[axis]), [0, 0, 0]);

export const toPatient = (grid, index) => plus(grid.origin, product(index, grid.steps));
export const toIndex = (grid, point) => product(plus(point, grid.origin, -1), grid.inverse);
export const indexOf = ({ shape: [, rows, columns] }, voxel) => [
  Math.floor(voxel / (rows * columns)),
  Math.floor(voxel / columns) % rows,
  voxel % columns,
];

/** Return the position in the flat array of the voxel nearest to an index, or -1 outside the grid. */
export function voxelAt({ shape }, index) {
  const [slice, row, column] = index.map(Math.round);
  const inside = slice >= 0 && row >= 0 && column >= 0 && slice < shape[0] && row < shape[1] && column < shape[2];
  return inside ? (slice * shape[1] + row) * shape[2] + column : -1;
}

export const valueAt = (image, point) => image.values[voxelAt(image.grid, toIndex(image.grid, point))];

/** Undo what outputs/mri/page_images.py did. */
async function decode(image) {
  const text = atob(image.pixels);
  const bytes = new Uint8Array(text.length);
  for (let at = 0; at < text.length; at++) bytes[at] = text.charCodeAt(at);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  const levels = new (image.bits === 8 ? Uint8Array : Uint16Array)(await new Response(stream).arrayBuffer());
  const meanings = Float32Array.from({ length: 2 ** image.bits }, (_, level) => image.step * level ** image.power);
  image.values = new Float32Array(levels.length);
  for (let at = 0; at < levels.length; at++) {
    if (at) levels[at] += levels[at - 1];
    image.values[at] = meanings[levels[at]];
  }
}

await Promise.all(Object.values(study.images).map(decode));

// Whatever shows a part of the page's state listens for changes of the "view", of a "stroke", or of the "outlines".
const changeEvents = new EventTarget();
export const announce = (what) => changeEvents.dispatchEvent(new Event(what));

export function whenChanged(things, listener) {
  for (const what of things) changeEvents.addEventListener(what, listener);
}
