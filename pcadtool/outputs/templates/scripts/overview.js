// Sort and search the list of cases. The choices are kept in the history, so that Back and Reload return to them.
import { all, one } from "./dom.js";

const rows = all("tbody tr");
const headings = all("th");
const choices = { search: "", hideSigned: false, column: null, descending: false, ...history.state };
const plain = (text) => text.normalize("NFKD").replace(/\p{M}/gu, "").toLowerCase();
const { compare } = new Intl.Collator(undefined, { numeric: true });

/** Empty cells come last, whichever way the column runs. */
function order(...pair) {
  const cells = pair.map((row) => row.cells[choices.column]);
  const [a, b] = cells.map((cell) => cell.dataset.order ?? cell.textContent.trim());
  const rising = "order" in cells[0].dataset ? a - b : compare(a, b);
  return !a - !b || (choices.descending ? -rising : rising);
}

function show() {
  const words = plain(choices.search).split(/\s+/);
  for (const row of rows) {
    const text = plain([row.dataset.case, ...[...row.cells].map((cell) => cell.textContent)].join(" "));
    row.hidden = (choices.hideSigned && "signed" in row.dataset) || !words.every((word) => text.includes(word));
  }
  for (const [column, heading] of headings.entries()) {
    heading.ariaSort = column === choices.column ? (choices.descending ? "descending" : "ascending") : null;
  }
  if (choices.column !== null) one("tbody").replaceChildren(...rows.toSorted(order));
  const shown = rows.filter((row) => !row.hidden).length;
  one("#count").textContent = shown < rows.length ? `${shown} of ${rows.length} shown` : "";
}

function choose(changed) {
  history.replaceState(Object.assign(choices, changed), "");
  show();
}

for (const [column, heading] of headings.entries()) {
  heading.addEventListener("click", () =>
    choose({ column, descending: column === choices.column && !choices.descending }),
  );
}
one("#search").addEventListener("input", (event) => choose({ search: event.target.value }));
one("#hide-signed").addEventListener("input", (event) => choose({ hideSigned: event.target.checked }));
one("#search").value = choices.search;
one("#hide-signed").checked = choices.hideSigned;
show();
