// A card for each lesion, and the statements that follow from the cards and the outlines.
// No rule of PI-RADS is written here: categories and reminders are looked up in tables that come with the page.
import { all, one } from "./dom.js";
import { amend, enlist, isModels, isRedrawn, isSame, lesions, mainZone, runsOf, settle } from "./mri-outlines.js";
import { announce, study, whenChanged } from "./mri-study.js";
import { showLesion, view } from "./mri-view.js";
import { state } from "./signing.js";

const FIELDS = ["kept", "outline", "zone", "scores", "category", "extension"];
const cards = new Map(); // by a lesion's facts, since a number that was undone is given again
const lastStated = new Map();
const studyCategory = one("[data-edit='overall.category']");

const field = (card, name) => one(`[data-field=${name}]`, card);
const chosenIn = (card, name) => JSON.parse(field(card, name).value || "null");
/** Say whether the zone that came with the page was measured on this very outline. */
const isMeasured = (lesion) => !isRedrawn(lesion) && !lesion.facts.stated.zone;

function newCard({ facts, number }) {
  const card = one("#card").content.firstElementChild.cloneNode(true);
  const { scores, ...stated } = facts.stated;
  const values = { ...stated, ...scores, dwi: scores && (scores.dwi ?? "inadequate") };
  for (const select of all("select", card)) {
    select.value = values[select.dataset.field] ? JSON.stringify(values[select.dataset.field]) : "";
  }
  const clicks = {
    show: () => {},
    keep: () => enlist(number, lesions.find((lesion) => lesion.facts === facts).voxels),
    drop: () => amend(number, { listed: false }),
    restore: () => enlist(number, facts.models),
  };
  for (const [name, act] of Object.entries(clicks)) {
    one(`.${name}`, card).addEventListener("click", () => {
      act();
      settle();
      showLesion(number);
    });
  }
  card.addEventListener("input", (event) => {
    // A category that overruled other scores must be chosen again.
    if (["t2w", "dwi", "dce"].includes(event.target.dataset.field)) {
      field(card, "category").value = "";
    }
    announce("outlines");
  });
  // The reader must see the lesion that he is scoring.
  card.addEventListener("focusin", (event) => {
    if (event.target.matches("select") && view.chosen !== number) showLesion(number);
  });
  card.dataset.lesion = number;
  one(facts.candidate ? "#candidate-cards" : "#lesion-cards").append(card);
  cards.set(facts, card);
  return card;
}

/** Return what a card says of a listed lesion. */
function judged(lesion, card) {
  const [t2w, dwi, dce] = ["t2w", "dwi", "dce"].map((name) => chosenIn(card, name));
  const scores = t2w && dwi ? { dce, dwi: dwi === "inadequate" ? null : dwi, t2w } : null;
  const measuredZone = isMeasured(lesion) ? lesion.facts.zone : mainZone(lesion);
  const zone = chosenIn(card, "zone") ?? measuredZone;
  const [derived, dominant] = (scores && study.categories[[zone, t2w, scores.dwi, dce].map(String).join(" ")]) ?? [];
  const problems = {
    t2w: !t2w && (dwi || dce) && "Give the T2w score too, or no scores.",
    dwi: t2w && !dwi && "Give the DWI score too, or say that the DWI is inadequate.",
    zone: scores && !zone && "Choose the zone.",
    category: !lesion.voxels.size && "This lesion has no outline. Draw one, or drop the lesion.",
  };
  const [category, extension] = [chosenIn(card, "category"), chosenIn(card, "extension")];
  return { scores, measuredZone, zone, derived, dominant, category, extension, problems };
}

function statementsOf(lesion, card, judgement) {
  const { facts, listed } = lesion;
  const kept = listed === facts.listed ? facts.stated.kept : listed;
  if (!listed) return { ...facts.stated, kept };
  const { scores, category, extension } = judgement;
  const isAsStated = facts.stated.outline && !isRedrawn(lesion);
  const outline = isAsStated ? facts.stated.outline : isModels(lesion) ? null : runsOf(lesion.voxels);
  // Signing measures a new outline's zone again, which must not change the category that the reader saw.
  const zone = scores && !isMeasured(lesion) ? judgement.zone : chosenIn(card, "zone");
  return { kept, outline, zone, scores, category, extension };
}

function describe(lesion, { measuredZone }) {
  if (!isRedrawn(lesion)) return lesion.facts.description ?? "Draw around it, on each slice that shows it.";
  const millilitres = (lesion.voxels.size * study.voxel_ml).toFixed(2);
  const outside =
    measuredZone || !lesion.voxels.size
      ? ""
      : " It lies outside the gland, and signing refuses one that is far from it.";
  return `Your outline: ${millilitres} mL. Signing measures the rest.${outside}`;
}

function reminder(lesion, { category, dominant, extension }) {
  const sentences = isRedrawn(lesion) ? study.reminders : lesion.facts.reminders;
  return sentences?.[`${category ?? dominant} ${extension === "present"}`] ?? "";
}

function fillCard(lesion, card, judgement) {
  const { facts, listed, number } = lesion;
  const { derived, category, problems } = judgement;
  const write = (selector, text) => one(selector, card).replaceChildren(text);
  const shown = category ?? derived;
  facts.isUnlikely = shown < study.suspicious_from;
  card.className = `card ${listed ? (facts.isUnlikely ? "unlikely" : "listed") : "unlisted"}`;
  write(".show", `${listed || !facts.candidate ? "Lesion" : "Candidate"} ${number}`);
  write(".verdict", listed ? (shown ? `PI-RADS ${shown}` : "not scored") : facts.candidate ? "" : "dropped");
  write(".description", describe(lesion, judgement));
  write(".keep", facts.candidate ? "Accept" : "Keep");
  write(".reminder", Object.values(problems).find(Boolean) || reminder(lesion, judgement));
  write("[data-field=category] option", derived ? `${derived}, from the scores` : "not stated");
  write("[data-field=zone] option", judgement.measuredZone ? `${judgement.measuredZone} (auto)` : "not stated");
  one(".keep", card).hidden = listed;
  one(".drop", card).hidden = one(".scoring", card).hidden = !listed;
  one(".restore", card).hidden = !listed || !facts.models.size || isSame(lesion.voxels, facts.models);
  for (const [name, problem] of Object.entries(problems))
    field(card, name).setCustomValidity((listed && problem) || "");
}

function stateAll(number, statements, atFirst) {
  const isChanged = (name) => JSON.stringify(statements[name] ?? null) !== JSON.stringify(atFirst[name] ?? null);
  for (const name of FIELDS) {
    // New scores take an earlier category back, unless it comes with them.
    const again = name === "category" && Boolean(statements.category) && isChanged("scores");
    const [path, value] = [`lesions.${number}.${name}`, statements[name] ?? null];
    const text = JSON.stringify([value, again]);
    if (text === (lastStated.get(path) ?? JSON.stringify([atFirst[name] ?? null, false]))) continue;
    lastStated.set(path, text);
    state(path, value, again);
  }
}

function showChosen() {
  for (const [{ number }, card] of cards) card.ariaCurrent = String(number === view.chosen);
}

function updateCards() {
  for (const [facts, card] of cards) {
    if (lesions.some((lesion) => lesion.facts === facts)) continue;
    card.remove();
    stateAll(facts.number, {}, {});
  }
  for (const lesion of lesions) {
    const card = cards.get(lesion.facts) ?? newCard(lesion);
    if (!card.isConnected) one("#lesion-cards").append(card);
    const judgement = judged(lesion, card);
    fillCard(lesion, card, judgement);
    stateAll(lesion.number, statementsOf(lesion, card, judgement), lesion.facts.stated);
  }
  // A study with lesions has their highest category, so one that was chosen for it without them is taken back.
  const hasLesions = lesions.some((lesion) => lesion.listed);
  one("#no-lesions").hidden = hasLesions;
  const atFirst = one("[selected]", studyCategory)?.value ?? "";
  if (hasLesions && studyCategory.value !== atFirst) {
    studyCategory.value = atFirst;
    studyCategory.dispatchEvent(new Event("input", { bubbles: true }));
  }
  showChosen();
}

whenChanged(["outlines"], updateCards);
whenChanged(["view"], showChosen);
