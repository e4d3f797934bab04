// Gather what the reader states, and save it as a file for `pcadtool review --edits`.
//
// A control says where its value belongs, as in data-edit="sections.1.gleason". Only what has changed is saved, so an
// earlier reader's statements stay theirs.
import { all, element, one } from "./dom.js";

const controls = () => all("[data-edit]").filter((control) => control.type !== "radio" || control.checked);
const atFirst = new Map(controls().map((control) => [control.dataset.edit, JSON.stringify(statedBy(control))]));
let savedText = "{}";
let saves = 0;

/** Return a control's value. What is empty is null, "not stated". Options and hidden inputs hold JSON. */
export function statedBy(control) {
  if (control.value.trim() === "") return null;
  if (control.type === "number") return control.valueAsNumber;
  return ["text", "textarea"].includes(control.type) ? control.value.trim() : JSON.parse(control.value);
}

/** State a value that has no visible control, such as an outline. With `again`, it is saved even if unchanged. */
export function state(path, value, again = false) {
  const control = one(`[data-edit="${path}"]`) ?? one("form").appendChild(element("input", { type: "hidden" }));
  control.dataset.edit = path;
  control.value = JSON.stringify(value);
  control.toggleAttribute("data-again", again);
  control.dispatchEvent(new Event("input", { bubbles: true }));
}

function changes() {
  const edits = {};
  for (const control of controls()) {
    const value = statedBy(control);
    const isAsAtFirst = JSON.stringify(value) === (atFirst.get(control.dataset.edit) ?? "null");
    if (control.matches(":disabled") || (isAsAtFirst && !("again" in control.dataset))) continue;
    const keys = control.dataset.edit.split(".");
    let record = edits;
    for (const key of keys.slice(0, -1)) record = record[key] ??= {};
    record[keys.at(-1)] = value;
  }
  return edits;
}

const isUnsaved = () => JSON.stringify(changes()) !== savedText;

function save() {
  if (!one("form").reportValidity()) return;
  const whose = JSON.parse(one("#save-edits").dataset.result);
  const signer = { reader: one("#reader").value.trim(), organisation: one("#organisation").value.trim() };
  const file = new Blob([JSON.stringify({ ...whose, ...signer, ...changes() }, null, 1)], { type: "application/json" });
  // A browser would save a second file of one name as "name (1)", and the command would then sign the first.
  const time = new Date().toISOString().replace(/\D/g, "").slice(0, 14);
  const download = `edits-${whose.revision.slice(0, 8)}-${time}-${++saves}.json`;
  element("a", { href: URL.createObjectURL(file), download }).click();
  const folder = decodeURIComponent(new URL(".", location).pathname).replaceAll("'", "'\\''");
  const result = location.protocol === "file:" ? `'${folder}'` : "RESULT";
  one("#command").textContent = `pcadtool review ${result} --edits ${download}`;
  savedText = JSON.stringify(changes());
  showSaved(true);
}

function showSaved(saved) {
  one("#saved").hidden = !saved;
  one("#unsaved").hidden = !isUnsaved();
}

one("#save-edits").addEventListener("click", save);
addEventListener("input", (event) => {
  if (event.target.matches("[data-edit], #reader, #organisation")) showSaved(false);
});
addEventListener("beforeunload", (event) => {
  if (isUnsaved()) event.preventDefault();
});
