// The MRI's page: draw the viewer again, at most once a frame, whenever anything has changed.
import "./copying.js";
import { one } from "./dom.js";
import "./mri-cards.js";
import { showEnhancement } from "./mri-enhancement.js";
import "./mri-gestures.js";
import { mark } from "./mri-marks.js";
import { lesionOf, redoable, undoable } from "./mri-outlines.js";
import { paint } from "./mri-pixels.js";
import { announce, study, valueAt, whenChanged } from "./mri-study.js";
import { lesionFor } from "./mri-tools.js";
import { panels, pointAt, sliceOf, view } from "./mri-view.js";

let isWaiting = false;

function showReadings() {
  const slice = sliceOf(panels[0]);
  const pointed = view.pointer && pointAt(view.pointer.panel, view.pointer.place);
  const adc = valueAt(study.images.adc, pointed ?? view.point);
  const drawnOn = pointed && !view.pointer.isDragging ? lesionFor(pointed) : view.chosen;
  one("#slice").value = slice;
  one("#caption").textContent = study.captions[slice];
  one("#adc").textContent = adc ? `${Math.round(adc)} µm²/s` : "none here";
  one("#drawing-on").textContent = lesionOf(drawnOn)?.listed ? `lesion ${drawnOn}` : "a new lesion";
  one("[data-action=undo]").disabled = !undoable.length;
  one("[data-action=redo]").disabled = !redoable.length;
  for (const { figure, window } of panels) {
    const [width, level] = [window[1] - window[0], (window[0] + window[1]) / 2];
    one(".window", figure).textContent = `W ${Math.round(width)} L ${Math.round(level)}`;
  }
}

function redraw() {
  isWaiting = false;
  showEnhancement();
  for (const panel of panels) paint(panel);
  for (const panel of panels) mark(panel);
  showReadings();
  one("#viewer").ariaBusy = "false";
}

function redrawSoon() {
  one("#viewer").ariaBusy = "true";
  if (!isWaiting) requestAnimationFrame(redraw);
  isWaiting = true;
}

whenChanged(["view", "stroke", "outlines"], redrawSoon);
const resizing = new ResizeObserver(redrawSoon);
for (const panel of panels) resizing.observe(panel.canvas);
view.chosen = study.first;
announce("outlines");
