// The numbered regions on the picture, and stepping through them, the most suspicious first.
import { all, element, one } from "./dom.js";
import { onScreen, painters, say, scene, showBox, strokeCells, viewer } from "./slide-view.js";

const BADGE_PX = 27;
const CONTEXT_CELLS = 12;
const regions = scene.regions.map((region) => ({
  ...region,
  outline: new Path2D(region.path),
  choice: one(`[data-edit="lesions.${region.number}.kept"]`),
  badge: element("button", { type: "button", tabIndex: -1, ariaLabel: `Region ${region.number}` }, `${region.number}`),
}));
let currentIndex = -1;

export function stepRegion(step) {
  if (!regions.length) return say("There are no regions on this slide.");
  showRegion(
    currentIndex < 0 && step < 0 ? regions.length - 1 : (currentIndex + step + regions.length) % regions.length,
  );
}

function showRegion(index) {
  currentIndex = index;
  const { box, number, choice } = regions[index];
  showBox(box.map((n, place) => n + (place < 2 ? -1 : 2) * CONTEXT_CELLS));
  const core = one("legend", choice.closest("[data-section]")).textContent.toLowerCase();
  say(`Region ${number}, in ${core} (${index + 1} of ${regions.length}): ${choice.selectedOptions[0].text}`);
}

/** A choice that is not yet signed shows at once. */
function regionColour({ choice, status }) {
  const chosen = choice.selectedOptions[0].defaultSelected ? "" : choice.value;
  return scene.colours[{ true: "positive", false: "aside" }[chosen] ?? status];
}

function paintRegions(context) {
  const taken = [];
  for (const region of one("#show-outlines").checked ? regions.toReversed() : []) {
    strokeCells(context, region.outline, regionColour(region), region === regions[currentIndex] ? 4 : 2);
  }
  for (const [index, region] of regions.entries()) {
    const { badge } = region;
    const anchor = onScreen(region.anchor);
    badge.hidden = !one("#show-outlines").checked;
    if (badge.hidden) continue;
    // A number stands beside its region, so as not to hide it, and steps aside for those of more suspicious ones.
    const place = [anchor[0] + 22, anchor[1] - 22];
    while (taken.some(([x, y]) => Math.hypot(x - place[0], y - place[1]) < BADGE_PX)) place[0] += BADGE_PX / 2;
    taken.push(place);
    Object.assign(context, { strokeStyle: "black", lineWidth: 1 });
    context.stroke(new Path2D(`M${anchor}L${place}`));
    const [left, top] = place.map((n) => `${n - BADGE_PX / 2}px`);
    Object.assign(badge.style, { left, top, borderColor: regionColour(region) });
    badge.classList.toggle("current", index === currentIndex);
  }
}

for (const [index, { badge, number }] of regions.entries()) {
  viewer.append(badge);
  for (const button of [badge, one(`[data-region="${number}"]`)]) {
    button.addEventListener("click", () => {
      showRegion(index);
      viewer.focus();
    });
  }
}
for (const button of all("[data-step]"))
  button.addEventListener("click", () => stepRegion(Number(button.dataset.step)));
painters.push(paintRegions);
