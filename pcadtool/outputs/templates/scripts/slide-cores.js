// Each core's form, and marking the stretches of cancer along it.
import { all, one } from "./dom.js";
import { state, statedBy } from "./signing.js";
import { onScreen, painters, pxPerMm, redraw, say, scene, strokeCells, viewer, writeLabel } from "./slide-view.js";
import { coveredMm, nearestOn, parseStretches, pointAt, stretchesText } from "./stretches.js";

const LONGEST_STEP_CELLS = 25; // a longer step of a ruler crosses the gap between two fragments
const cores = all("[data-section]").map((form) => ({
  form,
  path: `sections.${form.dataset.section}`,
  levels: scene.levels.filter(({ section }) => section === Number(form.dataset.section)),
  typed: one("[data-stretches]", form),
  details: one("fieldset", form),
}));
let marking = null; // the core that is being marked, and the `start` of its next stretch

const controlOf = (core, name) => one(`[data-edit="${core.path}.${name}"]`);
const stretchesOf = (core) => (core.typed && statedBy(controlOf(core, "stretches"))) ?? [];
const lengthsOf = (core) => core.levels.map(({ ruler }) => ruler.at(-1)[2]);

/** Offer only what the diagnosis allows. */
function followDiagnosis(core) {
  const diagnosis = statedBy(controlOf(core, "gleason"));
  const [min, max] = scene.pattern4Percent[diagnosis] ?? [0, 100];
  const cribriform = controlOf(core, "cribriform");
  core.details.disabled = ["benign", "asap"].includes(diagnosis);
  Object.assign(controlOf(core, "pattern_4_percent"), { min, max });
  cribriform.setCustomValidity(!max && statedBy(cribriform) === "present" ? "Cribriform growth is pattern 4." : "");
  if (core.details.disabled && marking?.core === core) stopMarking();
}

function readTyped(core) {
  try {
    const stretches = parseStretches(core.typed.value, lengthsOf(core));
    core.typed.setCustomValidity("");
    state(`${core.path}.stretches`, stretches.length ? stretches : null);
    const covered = core.levels.map(({ level }) => coveredMm(stretches.filter((stretch) => stretch.level === level)));
    const longest = Math.max(...covered);
    const lengthMm = lengthsOf(core)[covered.indexOf(longest)];
    one("output", core.form).value = longest ? `${longest.toFixed(1)} of ${lengthMm.toFixed(1)} mm` : "";
  } catch (problem) {
    if (!(problem instanceof RangeError)) throw problem;
    core.typed.setCustomValidity(problem.message);
    one("output", core.form).value = problem.message;
  }
}

function startMarking(core) {
  stopMarking();
  marking = { core, start: null };
  one("[data-mark]", core.form).textContent = "Done";
  viewer.classList.add("marking");
  viewer.focus();
  say(`Click where cancer starts in ${one("legend", core.form).textContent.toLowerCase()}. Esc ends marking.`);
}

export function stopMarking() {
  if (marking) one("[data-mark]", marking.core.form).textContent = "Mark";
  marking = null;
  viewer.classList.remove("marking");
  say("");
  redraw();
}

/** Take a click on the slide for one end of a stretch. */
export function markAt(point) {
  if (!marking) return;
  const { core, start } = marking;
  const clicked = nearestOn(scene.levels, point);
  if (!core.levels.includes(clicked.level) || (start && start.level !== clicked.level)) {
    return say(`That is ${clicked.level.name.toLowerCase()}. Click on the one that you are marking.`);
  }
  marking.start = start ? null : clicked;
  const [from, to] = [start ?? clicked, clicked].map(({ mm }) => Number(mm.toFixed(1))).sort((a, b) => a - b);
  if (from < to) {
    core.typed.value = stretchesText([...stretchesOf(core), { from_mm: from, to_mm: to, level: clicked.level.level }]);
    readTyped(core);
  }
  say(start ? "Click where the next stretch starts. Esc ends marking." : `From ${from} mm. Click where it ends.`);
  redraw();
}

function pathAlong(ruler, fromMm, toMm) {
  const points = [
    pointAt(ruler, fromMm),
    ...ruler.filter(([, , mm]) => fromMm < mm && mm < toMm),
    pointAt(ruler, toMm),
  ];
  const path = new Path2D();
  for (const [index, [x, y]] of points.entries()) {
    const isJoined = index && Math.hypot(x - points[index - 1][0], y - points[index - 1][1]) < LONGEST_STEP_CELLS;
    path[isJoined ? "lineTo" : "moveTo"](x, y);
  }
  return path;
}

function paintRuler(context, ruler) {
  strokeCells(context, pathAlong(ruler, 0, Infinity), "black", 1);
  const stepMm = [0.5, 1, 2, 5].find((mm) => mm * pxPerMm() > 40) ?? 10;
  for (let mm = 0; mm <= ruler.at(-1)[2]; mm += stepMm)
    writeLabel(
      context,
      `•${mm}`,
      onScreen(pointAt(ruler, mm)).map((n, axis) => n + [-3, 4][axis]),
    );
}

function paintCores(context) {
  for (const core of cores) {
    for (const { level, name, ruler, top } of core.levels) {
      const shown = one("#show-outlines").checked && !core.details.disabled ? stretchesOf(core) : [];
      for (const { from_mm, to_mm } of shown.filter((stretch) => stretch.level === level)) {
        strokeCells(context, pathAlong(ruler, from_mm, to_mm), scene.colours.stretch, 6);
      }
      if (marking?.core === core || core.typed === document.activeElement) paintRuler(context, ruler);
      writeLabel(
        context,
        name,
        onScreen(top).map((n, axis) => n - 6 * axis),
      );
    }
  }
  if (marking?.start) {
    const [x, y] = onScreen(pointAt(marking.start.level.ruler, marking.start.mm));
    context.fillStyle = scene.colours.stretch;
    context.fillRect(x - 5, y - 5, 10, 10);
  }
}

for (const core of cores) {
  followDiagnosis(core);
  core.form.addEventListener("input", () => followDiagnosis(core));
  if (!core.typed) continue;
  core.typed.value = stretchesText(stretchesOf(core));
  core.typed.addEventListener("input", () => readTyped(core));
  for (const name of ["focus", "blur"]) core.typed.addEventListener(name, redraw);
  one("[data-mark]", core.form).addEventListener("click", () =>
    marking?.core === core ? stopMarking() : startMarking(core),
  );
}
painters.push(paintCores);
