// Move about the slide with the mouse, fingers, the keyboard and the buttons.
import { all, one } from "./dom.js";
import { markAt, stopMarking } from "./slide-cores.js";
import { stepRegion } from "./slide-regions.js";
import { onSlide, pan, scene, showBox, viewer, zoom } from "./slide-view.js";

const CLICK_PX = 5; // a pointer that moves further is dragging
const KEY_PX = 120;
const pointers = new Map();
let draggedPx = 0;

function pointerPlace(event) {
  const { left, top } = viewer.getBoundingClientRect();
  return [event.clientX - left - viewer.clientLeft, event.clientY - top - viewer.clientTop];
}

viewer.addEventListener("pointerdown", (event) => {
  if (event.button || event.target.closest("button")) return;
  viewer.setPointerCapture(event.pointerId);
  draggedPx = pointers.size ? Infinity : 0;
  pointers.set(event.pointerId, pointerPlace(event));
});

viewer.addEventListener("pointermove", (event) => {
  const before = pointers.get(event.pointerId);
  if (!before) return;
  const now = pointerPlace(event);
  const other = [...pointers.values()].find((place) => place !== before);
  const distance = (a, b) => Math.hypot(a[0] - b[0], a[1] - b[1]);
  if (other) zoom(distance(now, other) / distance(before, other) || 1, other);
  else pan([now[0] - before[0], now[1] - before[1]]);
  draggedPx += distance(now, before);
  pointers.set(event.pointerId, now);
});

viewer.addEventListener("pointerup", (event) => {
  if (pointers.delete(event.pointerId) && draggedPx < CLICK_PX) markAt(onSlide(pointerPlace(event)));
});
viewer.addEventListener("pointercancel", (event) => pointers.delete(event.pointerId));

// Until the picture is clicked, the wheel scrolls the page past it.
viewer.addEventListener(
  "wheel",
  (event) => {
    if (!viewer.matches(":focus-within") && !event.ctrlKey) return;
    event.preventDefault();
    zoom(2 ** (-Math.max(-100, Math.min(event.deltaY, 100)) / 250), pointerPlace(event));
  },
  { passive: false },
);

const KEYS = {
  n: () => stepRegion(1),
  p: () => stepRegion(-1),
  "+": () => zoom(2),
  "=": () => zoom(2),
  "-": () => zoom(0.5),
  0: () => showBox(scene.box),
  h: () => one("#show-heat").click(),
  o: () => one("#show-outlines").click(),
  escape: stopMarking,
};
const ARROWS = { ArrowLeft: [KEY_PX, 0], ArrowRight: [-KEY_PX, 0], ArrowUp: [0, KEY_PX], ArrowDown: [0, -KEY_PX] };

addEventListener("keydown", (event) => {
  const isTyping = event.target.matches("select, textarea, input:not([type=checkbox])");
  if (isTyping || event.ctrlKey || event.metaKey || event.altKey) return;
  if (event.key in ARROWS && viewer.matches(":focus-within")) {
    event.preventDefault();
    pan(ARROWS[event.key]);
  }
  KEYS[event.key.toLowerCase()]?.();
});

one("#fit").addEventListener("click", () => showBox(scene.box));
for (const button of all("[data-zoom]")) button.addEventListener("click", () => zoom(Number(button.dataset.zoom)));
