// Turn the mouse, the wheel, fingers, keys and the toolbar into moves and strokes.
import { all, one } from "./dom.js";
import { abandon, addLesion, lesions, redo, settle, undo } from "./mri-outlines.js";
import { announce, apart, plus, study, toIndex, voxelAt } from "./mri-study.js";
import { brushRadiusMm, OUTLINING, TOOLS } from "./mri-tools.js";
import {
  lookAt,
  panBy,
  panels,
  pointAt,
  resetView,
  showLesion,
  sliceOf,
  stepSlices,
  view,
  windowBy,
  zoomBy,
} from "./mri-view.js";

const CLICK_SHARE = 0.012; // of a panel's width; a pointer that moves further is dragging
const SWIPE_SHARE = 0.08; // for each slice
const WHEEL_PX = 40; // for each slice
const OVERSHOOT = 3; // turns of the wheel past the last slice, after which the page scrolls
const SCROLL_PAUSE_MS = 300;

const pointers = new Map();
let drag = null;
let [isWheelOurs, scrolledAt, wheelPx, overshoot] = [false, -Infinity, 0, 0];

const chosenTool = () => one("[name=tool]:checked").value;
const chooseTool = (name) => one(`[name=tool][value=${name}]`).click();

function eventPlace(panel, event) {
  const { left, top, width, height } = panel.canvas.getBoundingClientRect();
  return [(event.clientX - left) / width, (event.clientY - top) / height];
}

function swiping(panel) {
  let swiped = 0;
  return {
    move(from, to) {
      swiped += (to[0] - from[0]) / SWIPE_SHARE;
      stepSlices(panel, Math.trunc(swiped));
      swiped %= 1;
    },
  };
}

function startDrag(panel, event, start) {
  let name = ["", "move", "window"][event.button] || chosenTool();
  if (OUTLINING.includes(name) && panel.plane !== "axial") name = "move";
  if (OUTLINING.includes(name)) one("#outlines").checked = true;
  const tool = name === "move" && event.pointerType === "touch" ? swiping : TOOLS[name];
  drag = { ...tool(panel, start), start, isClick: name === "move" };
}

function stopDrag() {
  if (drag?.end) abandon();
  drag = view.loop = null;
  announce("view");
}

/** A click links all panels to a point, and chooses the lesion there. */
function clickAt(point) {
  const voxel = voxelAt(study.grid, toIndex(study.grid, point));
  const under = lesions.filter((lesion) => (lesion.listed || lesion.facts.candidate) && lesion.voxels.has(voxel));
  view.chosen = (under.find((lesion) => lesion.listed) ?? under[0])?.number ?? view.chosen;
  lookAt(point);
}

function pointTo(panel, place) {
  const radiusMm = ["brush", "erase"].includes(chosenTool()) && panel.plane === "axial" ? brushRadiusMm() : 0;
  view.pointer = { panel, place, radiusMm, isDragging: Boolean(drag) };
  announce("view");
}

function onPointerDown(panel, event) {
  if (event.button > 2) return;
  const place = eventPlace(panel, event);
  panel.svg.setPointerCapture(event.pointerId);
  pointers.set(event.pointerId, place);
  if (pointers.size > 1) stopDrag();
  else startDrag(panel, event, place);
  pointTo(panel, place);
}

function onPointerMove(panel, event) {
  const [before, now] = [pointers.get(event.pointerId), eventPlace(panel, event)];
  isWheelOurs ||= event.timeStamp - scrolledAt > SCROLL_PAUSE_MS && Boolean(event.movementX || event.movementY);
  if (before && pointers.size > 1) {
    const other = [...pointers].find(([id]) => id !== event.pointerId)[1];
    panBy(panel, before, plus(before, plus(now, before, -1), 0.5));
    zoomBy(apart(now, other) / apart(before, other) || 1, pointAt(panel, plus(now, plus(other, now, -1), 0.5)));
  } else if (before && drag) {
    drag.isClick &&= apart(now, drag.start) < CLICK_SHARE;
    if (drag.isClick) return;
    drag.move(before, now);
  }
  if (before) pointers.set(event.pointerId, now);
  pointTo(panel, now);
}

function onPointerUp(panel, event) {
  if (!pointers.delete(event.pointerId)) return;
  if (drag?.isClick) clickAt(pointAt(panel, drag.start));
  drag?.end?.();
  drag = null;
  stopDrag();
  if (view.pointer) view.pointer.isDragging = false;
}

/** The wheel is the images' only once the mouse was moved onto them, so a page that is being scrolled goes on. */
function onWheel(panel, event) {
  if (event.ctrlKey) {
    const factor = 2 ** (-Math.max(-100, Math.min(event.deltaY, 100)) / 250);
    if (!drag) zoomBy(factor, pointAt(panel, eventPlace(panel, event)));
  } else if (!drag) {
    if (!isWheelOurs) return;
    wheelPx += event.deltaY;
    if (Math.abs(wheelPx) >= WHEEL_PX) {
      overshoot = stepSlices(panel, -Math.sign(wheelPx)) ? 0 : overshoot + 1;
      wheelPx = 0;
    }
    if (overshoot > OVERSHOOT) return;
  }
  event.preventDefault();
}

for (const panel of panels) {
  const on = (type, listener) => panel.svg.addEventListener(type, listener, { passive: false });
  on("pointerdown", (event) => onPointerDown(panel, event));
  on("pointermove", (event) => onPointerMove(panel, event));
  on("pointerup", (event) => onPointerUp(panel, event));
  on("pointercancel", (event) => pointers.delete(event.pointerId) && stopDrag());
  // Keys that are meant for the images must not change the score that was chosen last.
  on("pointerenter", () => one("select:focus") && panel.figure.focus({ preventScroll: true }));
  on("pointerleave", () => {
    view.pointer = null;
    announce("view");
  });
  on("wheel", (event) => onWheel(panel, event));
  on("contextmenu", (event) => event.preventDefault());
  one(".enlarge", panel.figure).addEventListener("click", () => {
    const isLarge = panel.figure.matches(".large");
    for (const { figure } of panels) figure.classList.toggle("large", figure === panel.figure && !isLarge);
  });
}
addEventListener("scroll", (event) => {
  [isWheelOurs, scrolledAt, overshoot] = [false, event.timeStamp, 0];
});

function stepLesion(count) {
  const shown = lesions.filter((lesion) => lesion.listed || lesion.facts.candidate);
  const at = shown.findIndex((lesion) => lesion.number === view.chosen);
  if (shown.length) showLesion(shown.at((at < 0 && count < 0 ? count : at + count) % shown.length).number);
}

function newLesion() {
  view.chosen = lesions.find((lesion) => lesion.listed && lesion.facts.isNew && !lesion.voxels.size)?.number;
  view.chosen ??= addLesion();
  settle();
  chooseTool("draw");
}

const ACTIONS = {
  "zoom-in": () => zoomBy(1.4),
  "zoom-out": () => zoomBy(1 / 1.4),
  reset: resetView,
  up: () => stepSlices(panels[0], 1),
  down: () => stepSlices(panels[0], -1),
  new: newLesion,
  undo,
  redo,
};
for (const button of all("[data-action]")) button.addEventListener("click", () => ACTIONS[button.dataset.action]());
one("#slice").addEventListener("input", (event) => stepSlices(panels[0], event.target.value - sliceOf(panels[0])));
one("#viewer").addEventListener("input", () => announce("view"));

const KEYS = { n: () => stepLesion(1), p: () => stepLesion(-1), "=": ACTIONS["zoom-in"] };
const ARROWS = { ArrowLeft: [-1, 0], ArrowRight: [1, 0], ArrowUp: [0, -1], ArrowDown: [0, 1] };

function onArrow(panel, event) {
  const way = plus([0, 0], ARROWS[event.key], 0.05);
  if (!event.shiftKey) stepSlices(panel, Math.sign(way[0] - way[1]));
  else if (chosenTool() === "window") windowBy(panel, way);
  else panBy(panel, way, [0, 0]);
  event.preventDefault();
}

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  if (key === "escape") stopDrag();
  if (drag || event.altKey || event.target.matches("select, textarea, input[type=text]")) return;
  if (event.ctrlKey || event.metaKey) {
    if (key !== "z" && key !== "y") return;
    event.preventDefault();
    (key === "y" || event.shiftKey ? redo : undo)();
  } else if (event.key in ARROWS) {
    const panel = (isWheelOurs && view.pointer?.panel) || panels.find(({ figure }) => figure.contains(event.target));
    const isReading = event.target.matches("#workspace :is(button, [type=radio], [type=checkbox])");
    if (panel || isReading) onArrow(panel ?? panels[0], event);
  } else if (key in KEYS) KEYS[key]();
  else one(`[aria-keyshortcuts="${CSS.escape(key)}"]`)?.click();
});
