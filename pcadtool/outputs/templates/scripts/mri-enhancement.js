// The DCE: the phase that its panel shows, and the chosen lesion's curve beside that of the rest of its zone.
import { one } from "./dom.js";
import { shape } from "./mri-marks.js";
import { lesionOf, lesions, mainZone, pointsOf, remembered } from "./mri-outlines.js";
import { indexOf, study, toIndex, toPatient, valueAt, voxelAt } from "./mri-study.js";
import { panels, view } from "./mri-view.js";

const PLOT = { left: 40, right: 228, top: 44, bottom: 168 };
const dcePanel = panels.find((panel) => panel.role === "dce");
let zoneVoxels = null;
let plotted = [];

function phaseValues(phase) {
  const size = dcePanel.image.values.length / study.times_s.length;
  return dcePanel.image.values.subarray(phase * size, (phase + 1) * size);
}

function dceVoxels(lesion) {
  const { grid } = dcePanel.image;
  return remembered(lesion.voxels, "dce", () => pointsOf(lesion).map((point) => voxelAt(grid, toIndex(grid, point))));
}

/** Return the mean signal's rise over that before contrast, in per cent, or null if the DCE has none of the voxels. */
function curveOf(voxels) {
  const sums = study.times_s.map((_, phase) => {
    const values = phaseValues(phase);
    return voxels.reduce((sum, voxel) => sum + (values[voxel] ?? 0), 0);
  });
  return sums[0] ? sums.map((sum) => 100 * (sum / sums[0] - 1)) : null;
}

function normalVoxels(zone) {
  const { grid } = dcePanel.image;
  zoneVoxels ??= Map.groupBy(
    phaseValues(0).keys(),
    (voxel) => study.zones[valueAt(study.images.zones, toPatient(grid, indexOf(grid, voxel)))],
  );
  const suspect = new Set(lesions.filter((each) => each.listed || each.number === view.chosen).flatMap(dceVoxels));
  return (zoneVoxels.get(zone) ?? []).filter((voxel) => !suspect.has(voxel));
}

function plotCurves(phase) {
  const lesion = lesionOf(view.chosen)?.voxels.size ? lesionOf(view.chosen) : null;
  const zone = (lesion && mainZone(lesion)) ?? "peripheral";
  const curves = [
    lesion && { kind: "lesion", name: `Outline ${lesion.number}`, rise: curveOf(dceVoxels(lesion)) },
    { kind: "normal", name: `The rest of the ${zone} zone`, rise: curveOf(normalVoxels(zone)) },
  ].filter((curve) => curve?.rise);
  const highest = Math.ceil(Math.max(1, ...curves.flatMap((curve) => curve.rise)) / 50) * 50;
  const x = (seconds) => PLOT.left + ((PLOT.right - PLOT.left) * seconds) / study.times_s.at(-1);
  const y = (rise) => PLOT.bottom - ((PLOT.bottom - PLOT.top) * rise) / highest;
  const label = (text, atX, atY, anchor, kind = "") =>
    shape("text", { x: atX, y: atY, "text-anchor": anchor, class: kind }, text);
  one("#curves").replaceChildren(
    shape("path", { class: "axis", d: `M${PLOT.left} ${PLOT.top}V${PLOT.bottom}H${PLOT.right}` }),
    shape("path", { class: "phase", d: `M${x(study.times_s[phase])} ${PLOT.top}V${PLOT.bottom}` }),
    ...[0, highest / 2, highest].map((rise) => label(`${rise}%`, PLOT.left - 4, y(rise) + 4, "end")),
    label("0 s", PLOT.left, PLOT.bottom + 14, "middle"),
    label(`${Math.round(study.times_s.at(-1))} s`, PLOT.right, PLOT.bottom + 14, "end"),
    ...curves.flatMap(({ kind, name, rise }, at) => [
      shape("polyline", { class: kind, points: rise.map((value, each) => [x(study.times_s[each]), y(value)]) }),
      label(name, 8, 15 + 15 * at, "start", kind),
    ]),
  );
}

export function showEnhancement() {
  if (!dcePanel) return;
  const [phase, isSubtracted] = [one("#phase").valueAsNumber, one("#subtracted").checked];
  if (String(dcePanel.phase) !== String([phase, isSubtracted])) {
    const before = phaseValues(0);
    dcePanel.phase = [phase, isSubtracted];
    // Doubled, since the rise is about half of the signal, and one window serves both.
    dcePanel.values = phaseValues(phase).map((value, voxel) => (isSubtracted ? 2 * (value - before[voxel]) : value));
    const when = phase ? `at ${Math.round(study.times_s[phase])} s` : "before contrast";
    one(".name", dcePanel.figure).textContent = `DCE ${when}${isSubtracted ? ", subtracted" : ""}`;
  }
  const wanted = [lesions, view.chosen, phase];
  if (wanted.some((part, at) => part !== plotted[at])) plotCurves(phase);
  plotted = wanted;
}
