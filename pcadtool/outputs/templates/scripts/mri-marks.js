// What lies over a panel's pixels: outlines with their numbers, the linked point, the ruler and the scale.
import { one } from "./dom.js";
import { lesions, remembered } from "./mri-outlines.js";
import { apart, indexOf, plus, study, toIndex, toPatient, voxelAt } from "./mri-study.js";
import { placeOf, sliceOf, view } from "./mri-view.js";

/** Make an SVG element. */
export function shape(tag, attributes, ...children) {
  const made = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) made.setAttribute(name, value);
  made.append(...children);
  return made;
}

function cornersOf(voxels) {
  const [least, most] = [[...study.grid.shape], [0, 0, 0]];
  for (const voxel of voxels) {
    indexOf(study.grid, voxel).forEach((value, axis) => {
      least[axis] = Math.min(least[axis], value - 0.5);
      most[axis] = Math.max(most[axis], value + 0.5);
    });
  }
  return [0, 1, 2, 3, 4, 5, 6, 7].map((bits) => least.map((value, axis) => ((bits >> axis) & 1 ? most[axis] : value)));
}

/** Return the indices of the panel's own pixels, in its present slice, that lie in a lesion. */
function cut(panel, voxels) {
  const slice = sliceOf(panel);
  if (panel.grid === study.grid) {
    const size = study.grid.shape[1] * study.grid.shape[2];
    return [...voxels].filter((at) => Math.floor(at / size) === slice).map((at) => indexOf(study.grid, at));
  }
  const [least, most] = [[...panel.grid.shape], [0, 0, 0]];
  for (const corner of cornersOf(voxels)) {
    for (const [axis, value] of toIndex(panel.grid, toPatient(study.grid, corner)).entries()) {
      least[axis] = Math.min(least[axis], Math.floor(value));
      most[axis] = Math.max(most[axis], Math.ceil(value));
    }
  }
  const inside = [];
  for (let row = least[panel.down]; row <= most[panel.down]; row++) {
    for (let column = least[panel.across]; column <= most[panel.across]; column++) {
      const index = Object.assign([], { [panel.through]: slice, [panel.down]: row, [panel.across]: column });
      if (voxels.has(voxelAt(study.grid, toIndex(study.grid, toPatient(panel.grid, index))))) inside.push(index);
    }
  }
  return inside;
}

/** Return the path along the outer edges of pixels, which are [column, row]. So every voxel shows as it is signed. */
function edgePath(pixels) {
  const filled = new Set(pixels.map(String));
  const unless = (column, row, edge) => (filled.has(`${column},${row}`) ? "" : edge);
  const edges = ([x, y]) =>
    unless(x, y - 1, `M${x - 0.5} ${y - 0.5}h1`) +
    unless(x, y + 1, `M${x - 0.5} ${y + 0.5}h1`) +
    unless(x - 1, y, `M${x - 0.5} ${y - 0.5}v1`) +
    unless(x + 1, y, `M${x + 0.5} ${y - 0.5}v1`);
  return pixels.map(edges).join("");
}

function outlineMarks(panel, side) {
  const [origin, unit] = [0, 1].map((at) => placeOf(panel, [at, at, at]).map((share) => share * side));
  const scale = plus(unit, origin, -1);
  const transform = `translate(${origin}) scale(${scale})`;
  const gland = panel.plane === "axial" && study.gland[sliceOf(panel)];
  const marks = gland ? [shape("path", { class: "gland", transform, d: gland })] : [];
  for (const lesion of lesions) {
    const isChosen = lesion.number === view.chosen;
    if (!lesion.listed && !lesion.facts.candidate && !isChosen) continue;
    const [pixels, d] = remembered(lesion.voxels, `${panel.plane} ${sliceOf(panel)}`, () => {
      const inside = cut(panel, lesion.voxels).map((index) => [index[panel.across], index[panel.down]]);
      return [inside, edgePath(inside)];
    });
    if (!pixels.length) continue;
    // The number stands on the side away from the middle, where it hides least of the gland.
    const places = pixels.map(([x, y]) => [origin[0] + x * scale[0], origin[1] + y * scale[1]]);
    const outwards = places.reduce((sum, [x]) => sum + x - side / 2, 0) < 0 ? -1 : 1;
    const [x, y] = places.reduce((best, place) => (outwards * place[0] > outwards * best[0] ? place : best));
    const kind = lesion.listed ? (lesion.facts.isUnlikely ? "unlikely" : "listed") : "unlisted";
    const number = shape("text", { x: x + outwards * (10 + scale[0] / 2), y }, lesion.number);
    const path = shape("path", { transform, d });
    marks.push(shape("g", { class: `outline ${kind} ${isChosen ? "chosen" : ""}` }, path, number));
  }
  return marks;
}

export function mark(panel) {
  const side = panel.canvas.clientWidth;
  const perMm = side / view.fieldMm;
  const onPanel = (point) => placeOf(panel, toIndex(panel.grid, point)).map((share) => share * side);
  const isHere = (thing) => thing?.plane === panel.plane && thing.slice === sliceOf(panel);
  const marks = one("#outlines").checked ? outlineMarks(panel, side) : [];

  // Ticks at the edges point to the linked place, and hide nothing of it.
  const [x, y] = onPanel(view.point);
  marks.push(shape("path", { class: "linked", d: `M${x} 0v9M${x} ${side}v-9M0 ${y}h9M${side} ${y}h-9` }));
  const scaleMm = view.fieldMm > 35 ? 10 : 5;
  marks.push(shape("path", { class: "scale", d: `M${side - 10} ${side - 13}v4h${-scaleMm * perMm}v-4` }));
  marks.push(shape("text", { class: "scale", x: side - 10, y: side - 21 }, `${scaleMm} mm`));
  if (isHere(view.ruler)) {
    const { from, to } = view.ruler;
    const [end, lengthMm] = [onPanel(to), apart(to, from)];
    marks.push(shape("path", { class: "ruler", d: `M${onPanel(from)}L${end}` }));
    marks.push(shape("text", { class: "ruler", x: end[0], y: end[1] - 12 }, `${lengthMm.toFixed(1)} mm`));
  }
  if (isHere(view.loop)) marks.push(shape("polygon", { class: "ruler", points: view.loop.points.map(onPanel) }));
  if (view.pointer?.panel.plane === panel.plane) {
    const [cx, cy] = view.pointer.place.map((share) => share * side);
    marks.push(shape("circle", { class: "pointer", cx, cy, r: view.pointer.radiusMm * perMm || 2 }));
  }
  panel.svg.replaceChildren(...marks);
}
