// What a drag does. A tool takes the panel and the first place, and returns what to do on each move and at the end.
import { one } from "./dom.js";
import { addLesion, amend, holderOf, lesionOf, lesions, pointsOf, settle } from "./mri-outlines.js";
import { announce, apart, plus, study, toIndex, voxelAt } from "./mri-study.js";
import { indexAt, panBy, pointAt, sliceOf, view, windowBy } from "./mri-view.js";

const REACH_MM = 8; // a stroke that starts further from every lesion is a new one

export const brushRadiusMm = () => one("#brush").valueAsNumber / 2;

/** Return the voxels of one slice, within some mm of the box around the indices, whose centres pass a test. */
function voxelsWhere(indices, marginMm, test) {
  const [rows, columns] = [1, 2].map((axis) => {
    const [values, margin] = [indices.map((index) => index[axis]), marginMm / study.grid.spacing[axis]];
    const [first, last] = study.shown[axis];
    return [
      Math.max(Math.floor(Math.min(...values) - margin), first),
      Math.min(Math.max(...values) + margin + 1, last),
    ];
  });
  const voxels = [];
  for (let row = rows[0]; row <= rows[1]; row++) {
    for (let column = columns[0]; column <= columns[1]; column++) {
      if (test(row, column)) voxels.push(voxelAt(study.grid, [indices[0][0], row, column]));
    }
  }
  return voxels;
}

/** The voxel under the brush's middle counts too, so that the finest brush always takes one. */
function sweptVoxels(from, to) {
  const [, rowMm, columnMm] = study.grid.spacing;
  const [wayDown, wayAcross, radiusMm] = [(to[1] - from[1]) * rowMm, (to[2] - from[2]) * columnMm, brushRadiusMm()];
  return voxelsWhere([from, to], radiusMm, (row, column) => {
    const [down, across] = [(row - from[1]) * rowMm, (column - from[2]) * columnMm];
    const share = Math.max(
      0,
      Math.min((down * wayDown + across * wayAcross) / (wayDown ** 2 + wayAcross ** 2) || 0, 1),
    );
    const isUnderMiddle = row === Math.round(to[1]) && column === Math.round(to[2]);
    return isUnderMiddle || Math.hypot(down - share * wayDown, across - share * wayAcross) <= radiusMm;
  });
}

/** The winding number also fills what a hand that overshoots its start has circled twice. */
function enclosedVoxels(loop) {
  return voxelsWhere(loop, 0, (row, column) => {
    let turns = 0;
    for (const [at, [, row1, column1]] of loop.entries()) {
      const [, row0, column0] = loop.at(at - 1);
      const crosses = row0 <= row !== row1 <= row;
      if (crosses && column < column0 + ((row - row0) / (row1 - row0)) * (column1 - column0)) {
        turns += Math.sign(row1 - row0);
      }
    }
    return turns !== 0;
  });
}

/** Add to the chosen lesion or, if no listed one is chosen, to a new one. */
function addVoxels(voxels) {
  const free = voxels.filter((voxel) => !holderOf(voxel));
  if (!free.length) return;
  if (!lesionOf(view.chosen)?.listed) view.chosen = addLesion();
  amend(view.chosen, { voxels: new Set([...lesionOf(view.chosen).voxels, ...free]) });
}

function eraseVoxels(voxels) {
  for (const lesion of lesions.filter((each) => each.listed && voxels.some((voxel) => each.voxels.has(voxel)))) {
    const left = new Set(lesion.voxels);
    for (const voxel of voxels) left.delete(voxel);
    amend(lesion.number, { voxels: left });
  }
}

/** Return the number of the lesion that a stroke from a point would add to, or null for a new one. */
export function lesionFor(point) {
  const chosen = lesionOf(view.chosen);
  if (chosen?.listed && !chosen.voxels.size) return chosen.number;
  const isNear = (lesion) => lesion?.listed && pointsOf(lesion).some((at) => apart(at, point) <= REACH_MM);
  return (
    (holderOf(voxelAt(study.grid, toIndex(study.grid, point))) ?? [chosen, ...lesions].find(isNear))?.number ?? null
  );
}

const sweeping = (apply) => (panel, start) => {
  const move = (from, to) => {
    apply(sweptVoxels(indexAt(panel, from), indexAt(panel, to)));
    announce("stroke");
  };
  view.chosen = lesionFor(pointAt(panel, start));
  move(start, start);
  return { move, end: settle };
};

export const OUTLINING = ["draw", "brush", "erase"];
export const TOOLS = {
  move: (panel) => ({ move: (from, to) => panBy(panel, from, to) }),
  window: (panel) => ({ move: (from, to) => windowBy(panel, plus(to, from, -1)) }),
  ruler(panel, start) {
    const from = pointAt(panel, start);
    view.ruler = null;
    return {
      move(_, to) {
        view.ruler = { plane: panel.plane, slice: sliceOf(panel), from, to: pointAt(panel, to) };
      },
    };
  },
  draw(panel, start) {
    const loop = [indexAt(panel, start)];
    view.chosen = lesionFor(pointAt(panel, start));
    view.loop = { plane: panel.plane, slice: sliceOf(panel), points: [pointAt(panel, start)] };
    return {
      move(_, to) {
        loop.push(indexAt(panel, to));
        view.loop.points.push(pointAt(panel, to));
      },
      end() {
        addVoxels(enclosedVoxels(loop));
        settle();
      },
    };
  },
  brush: sweeping(addVoxels),
  erase: sweeping(eraseVoxels),
};
