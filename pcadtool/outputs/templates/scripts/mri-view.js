// Where the reader is looking. All panels share one point, one centre and one field of view.
// A place in a panel is [x, y], from 0 to 1.
import { all, one } from "./dom.js";
import { isRedrawn, lesionOf, pointsOf } from "./mri-outlines.js";
import { announce, apart, clamp, plus, study, toIndex, toPatient } from "./mri-study.js";

const FIELD_RANGE_MM = [15, 240];
// Every grid is upright: its indices grow to the head, the back and the patient's left.
const AXES = {
  axial: { through: 0, down: 1, across: 2, downwards: 1 },
  coronal: { through: 1, down: 0, across: 2, downwards: -1 },
  sagittal: { through: 2, down: 0, across: 1, downwards: -1 },
};

export const view = { point: study.start, centre: study.centre, fieldMm: study.field_mm, chosen: null, ruler: null };

/** Axial panels all show the plane of a T2w slice, and the others a slice of their own. */
export const panels = all("[data-image]").map((figure) => {
  const { image: role, plane } = figure.dataset;
  const image = study.images[role];
  const grid = plane === "axial" ? study.grid : image.grid;
  const [canvas, svg] = [one("canvas", figure), one("svg", figure)];
  return { role, plane, image, grid, figure, canvas, svg, window: [0, image.white], ...AXES[plane] };
});

export const sliceOf = (panel, point = view.point) => Math.round(toIndex(panel.grid, point)[panel.through]);

export function indexAt(panel, [x, y]) {
  const index = toIndex(panel.grid, view.centre);
  index[panel.through] = sliceOf(panel);
  index[panel.across] += ((x - 0.5) * view.fieldMm) / panel.grid.spacing[panel.across];
  index[panel.down] += (panel.downwards * (y - 0.5) * view.fieldMm) / panel.grid.spacing[panel.down];
  return index;
}

export const pointAt = (panel, place) => toPatient(panel.grid, indexAt(panel, place));

export function placeOf(panel, index) {
  const away = plus(index, toIndex(panel.grid, view.centre), -1);
  const share = (axis) => (away[axis] * panel.grid.spacing[axis]) / view.fieldMm;
  return [0.5 + share(panel.across), 0.5 + panel.downwards * share(panel.down)];
}

const withinShown = (point) =>
  toPatient(
    study.grid,
    toIndex(study.grid, point).map((value, axis) => clamp(value, ...study.shown[axis])),
  );

export function lookAt(point) {
  view.point = withinShown(point);
  announce("view");
}

/** Go some slices on, and say whether there were any. */
export function stepSlices(panel, count) {
  const [before, index] = [sliceOf(panel), toIndex(panel.grid, view.point)];
  index[panel.through] = clamp(before + count, 0, panel.grid.shape[panel.through] - 1);
  lookAt(toPatient(panel.grid, index));
  return sliceOf(panel) !== before;
}

export function panBy(panel, from, to) {
  view.centre = withinShown(plus(view.centre, plus(pointAt(panel, from), pointAt(panel, to), -1)));
  announce("view");
}

/** Zoom around a point, which stays where it is. */
export function zoomBy(factor, around = view.point) {
  const fieldMm = clamp(view.fieldMm / factor, ...FIELD_RANGE_MM);
  view.centre = plus(around, plus(view.centre, around, -1), fieldMm / view.fieldMm);
  view.fieldMm = fieldMm;
  announce("view");
}

/** Sideways changes the window's width, and up and down its level. */
export function windowBy(panel, [x, y]) {
  const [black, white] = panel.window;
  const width = clamp((white - black) * 8 ** x, panel.image.white / 50, panel.image.white * 10);
  const level = (black + white) / 2 + y * width * 1.5;
  panel.window = [level - width / 2, level + width / 2];
  announce("view");
}

export function resetView() {
  Object.assign(view, { centre: study.centre, fieldMm: study.field_mm, ruler: null });
  for (const panel of panels) panel.window = [0, panel.image.white];
  announce("view");
}

/** Choose a lesion, and go to its target or, if it was redrawn, to the voxel nearest to its middle. */
export function showLesion(number) {
  const lesion = lesionOf(number);
  view.chosen = number;
  let target = lesion.facts.target ?? view.point;
  if (isRedrawn(lesion) && lesion.voxels.size) {
    const points = pointsOf(lesion);
    const middle = points.reduce((sum, point) => plus(sum, point, 1 / points.length), [0, 0, 0]);
    target = points.reduce((best, point) => (apart(point, middle) < apart(best, middle) ? point : best));
  }
  const isOutOfSight = (panel) => placeOf(panel, toIndex(panel.grid, target)).some((at) => Math.abs(at - 0.5) > 0.42);
  if (panels.some(isOutOfSight)) view.centre = target;
  lookAt(target);
}
