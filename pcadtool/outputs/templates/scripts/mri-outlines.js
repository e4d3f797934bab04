// The lesions' outlines, as sets of the T2w's voxels, with undo. No voxel is in two listed lesions.
import { announce, indexOf, study, toPatient, valueAt, voxelAt } from "./mri-study.js";

function voxelsOf(runs) {
  const voxels = new Set();
  for (const run of runs ? runs.split(" ") : []) {
    const [slice, row, column, length] = run.split(",").map(Number);
    const first = voxelAt(study.grid, [slice, row, column]);
    for (let step = 0; step < length; step++) voxels.add(first + step);
  }
  return voxels;
}

/** Return voxels as an edits file has them: "slice,row,column,length ...". */
export function runsOf(voxels) {
  const runs = [];
  for (const voxel of Int32Array.from(voxels).sort()) {
    const index = indexOf(study.grid, voxel);
    if (index[2] && voxels.has(voxel - 1)) runs.at(-1)[3]++;
    else runs.push([...index, 1]);
  }
  return runs.join(" ");
}

const memories = new WeakMap();

/** Work something out only once for a set of voxels. No set is changed after it is made. */
export function remembered(voxels, what, compute) {
  const memory = memories.get(voxels) ?? memories.set(voxels, {}).get(voxels);
  return (memory[what] ??= compute());
}

const isWithin = (voxels, others) => voxels.size <= others.size && [...voxels].every((voxel) => others.has(voxel));
export const isSame = (a, b) => a === b || (a.size === b.size && isWithin(a, b));

// `facts` says how a lesion was when the page opened. A change makes a new list, so undoing only brings one back.
export let lesions = study.lesions.map((given) => {
  const facts = { ...given, voxels: voxelsOf(given.outline), models: voxelsOf(given.models_outline) };
  return { facts, number: facts.number, listed: facts.listed, voxels: facts.voxels };
});
let settled = lesions;
export const undoable = [];
export const redoable = [];

export const lesionOf = (number) => lesions.find((lesion) => lesion.number === number);
export const holderOf = (voxel) => lesions.find((lesion) => lesion.listed && lesion.voxels.has(voxel));
export const isRedrawn = (lesion) => !isSame(lesion.voxels, lesion.facts.voxels);
export const pointsOf = ({ voxels }) =>
  remembered(voxels, "points", () => [...voxels].map((at) => toPatient(study.grid, indexOf(study.grid, at))));

/** Say whether signing the model's outline would give this one: it loses only what another lesion holds. */
export const isModels = ({ voxels, facts }) =>
  isWithin(voxels, facts.models) && [...facts.models].every((voxel) => voxels.has(voxel) || holderOf(voxel));

/** Return the zone that holds most of a lesion, or null if it lies outside the gland. */
export function mainZone(lesion) {
  const counts = new Map(Object.keys(study.zones).map((label) => [Number(label), 0]));
  for (const point of pointsOf(lesion)) {
    const label = valueAt(study.images.zones, point);
    if (label) counts.set(label, counts.get(label) + 1);
  }
  const [label, count] = [...counts].reduce((best, other) => (other[1] > best[1] ? other : best));
  return count ? study.zones[label] : null;
}

export function amend(number, change) {
  lesions = lesions.map((lesion) => (lesion.number === number ? { ...lesion, ...change } : lesion));
}

/** List a lesion, with those of the voxels that no other one holds. */
export function enlist(number, voxels) {
  amend(number, { listed: false });
  amend(number, { listed: true, voxels: new Set([...voxels].filter((voxel) => !holderOf(voxel))) });
}

export function addLesion() {
  const number = Math.max(study.next_number, ...lesions.map((lesion) => lesion.number + 1));
  const facts = { number, isNew: true, listed: false, stated: {}, voxels: new Set(), models: new Set() };
  lesions = [...lesions, { facts, number, listed: true, voxels: facts.voxels }];
  return number;
}

function become(next) {
  lesions = settled = next;
  announce("outlines");
}

/** Make one step, for undo, of all that was changed since the last. */
export function settle() {
  const isAsBefore = ({ listed, voxels }, at) => listed === settled[at]?.listed && isSame(voxels, settled[at].voxels);
  if (!lesions.every(isAsBefore)) {
    undoable.push(settled);
    redoable.length = 0;
  }
  become(lesions);
}

export const abandon = () => become(settled);

function travel(from, to) {
  if (!from.length) return;
  to.push(settled);
  become(from.pop());
}

export const undo = () => travel(undoable, redoable);
export const redo = () => travel(redoable, undoable);
