// Which part of the slide is in view, and drawing it. Points are [x, y] in the slide's cells.
import { one } from "./dom.js";

export const scene = JSON.parse(one("#scene").textContent);
export const viewer = one("#viewer");
/** Functions that draw on top of the tissue, in the viewer's own pixels. */
export const painters = [];

const canvas = one("canvas", viewer);
const MOST_PX_PER_CELL = (2 * scene.cellUm) / scene.resolutionsUm[0];
const MOST_TILES_HELD = 1500; // more than a large screen shows at once
const tileImages = new Map();
const view = { centre: [0, 0], pxPerCell: 1 };
let isDrawingDue = false;

const viewerSize = () => [viewer.clientWidth, viewer.clientHeight];
const fitting = ([, , width, height]) => Math.min(viewer.clientWidth / width, viewer.clientHeight / height);
export const pxPerMm = () => (view.pxPerCell * 1000) / scene.cellUm;
export const onScreen = (point) =>
  viewerSize().map((n, axis) => (point[axis] - view.centre[axis]) * view.pxPerCell + n / 2);
export const onSlide = (point) =>
  viewerSize().map((n, axis) => (point[axis] - n / 2) / view.pxPerCell + view.centre[axis]);
export const say = (text) => one("#viewer-status").replaceChildren(text || "\u00a0");

/** Move the view, but never so far that the tissue is lost. */
function look(centre, pxPerCell) {
  const { box } = scene;
  view.pxPerCell = Math.min(Math.max(pxPerCell, fitting(box) / 2), MOST_PX_PER_CELL);
  view.centre = centre.map((n, axis) => Math.min(Math.max(n, box[axis]), box[axis] + box[axis + 2]));
  redraw();
}

export const showBox = (box) => look([box[0] + box[2] / 2, box[1] + box[3] / 2], 0.88 * fitting(box));
export const pan = (shiftPx) =>
  look(
    view.centre.map((n, axis) => n - shiftPx[axis] / view.pxPerCell),
    view.pxPerCell,
  );

/** Zoom about a point of the screen, which stays where it is. */
export function zoom(factor, fixed = viewerSize().map((n) => n / 2)) {
  const point = onSlide(fixed);
  look(view.centre, view.pxPerCell * factor);
  pan(onScreen(point).map((n, axis) => fixed[axis] - n));
}

export function redraw() {
  if (!isDrawingDue) requestAnimationFrame(drawSlide);
  isDrawingDue = true;
}

/** Stroke a path of cells with a pen whose width is in the screen's pixels. */
export function strokeCells(context, path, colour, widthPx) {
  const placed = new Path2D();
  placed.addPath(path, new DOMMatrix([view.pxPerCell, 0, 0, view.pxPerCell, ...onScreen([0, 0])]));
  Object.assign(context, { strokeStyle: colour, lineWidth: widthPx, lineJoin: "round" });
  context.stroke(placed);
}

export function writeLabel(context, text, [x, y]) {
  Object.assign(context, {
    font: "600 13px system-ui, sans-serif",
    strokeStyle: "white",
    fillStyle: "black",
    lineWidth: 4,
  });
  context.strokeText(text, x, y);
  context.fillText(text, x, y);
}

function drawSlide() {
  isDrawingDue = false;
  [canvas.width, canvas.height] = viewerSize().map((n) => Math.round(n * devicePixelRatio));
  const context = canvas.getContext("2d");
  context.scale(devicePixelRatio, devicePixelRatio);
  // A coarser level lies beneath, for as long as the wanted tiles are being decoded.
  const umPerPx = scene.cellUm / view.pxPerCell;
  const wanted = Math.max(
    scene.resolutionsUm.findLastIndex((um) => um <= 1.3 * umPerPx),
    0,
  );
  for (const level of [wanted + 1, wanted]) if (level < scene.resolutionsUm.length) drawTiles(context, level);
  for (const [name, shownWith] of Object.entries({ heat: "heat", grade: "grade", faults: "outlines" })) {
    const layer = one(`#layer-${name}`);
    if (layer && one(`#show-${shownWith}`).checked) drawInBox(context, layer, scene.box);
  }
  for (const paint of painters) paint(context);
  showScale(umPerPx);
}

function drawTiles(context, level) {
  const side = (scene.tilePx * scene.resolutionsUm[level]) / scene.cellUm;
  const [first, last] = [[0, 0], viewerSize()].map((corner) => onSlide(corner).map((n) => Math.floor(n / side)));
  for (let row = first[1]; row <= last[1]; row++) {
    for (let column = first[0]; column <= last[0]; column++) {
      const tile = tileImage(`tile-${level}-${row}-${column}`);
      if (tile?.complete) drawInBox(context, tile, [column * side, row * side, side, side]);
    }
  }
}

/** Corners are rounded, so that tiles meet without a seam. */
function drawInBox(context, image, [x, y, width, height]) {
  const [left, top] = onScreen([x, y]).map(Math.round);
  const [right, bottom] = onScreen([x + width, y + height]).map(Math.round);
  context.drawImage(image, left, top, right - left, bottom - top);
}

/** Tiles lie in the page as text, and are decoded only when they come into view. */
function tileImage(name) {
  const jpeg = document.getElementById(name);
  if (!jpeg) return null;
  const image =
    tileImages.get(name) ?? Object.assign(new Image(), { onload: redraw, src: `data:image/jpeg;base64,${jpeg.text}` });
  tileImages.delete(name); // so that it counts as the last that was used
  tileImages.set(name, image);
  if (tileImages.size > MOST_TILES_HELD) tileImages.delete(tileImages.keys().next().value);
  return image;
}

function showScale(umPerPx) {
  const decade = 10 ** Math.floor(Math.log10(160 * umPerPx));
  const um = decade * [5, 2, 1].find((step) => step * decade <= 160 * umPerPx);
  one("#scale").textContent = um < 1000 ? `${um} µm` : `${um / 1000} mm`;
  one("#scale").style.width = `${um / umPerPx}px`;
}

showBox(scene.box);
new ResizeObserver(redraw).observe(viewer);
addEventListener("load", redraw);
addEventListener("input", redraw);
