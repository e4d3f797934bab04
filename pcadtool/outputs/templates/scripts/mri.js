const all = (selector) => [...document.querySelectorAll(selector)];

const slider = document.getElementById("slice");
if (slider) {
  const browser = document.getElementById("browser");
  const show = (index) => {
    slider.value = index;
    for (const [own, figure] of all("#browser figure").entries()) figure.hidden = own !== slider.valueAsNumber;
  };
  slider.addEventListener("input", () => show(slider.valueAsNumber));
  browser.addEventListener(
    "wheel",
    (event) => {
      event.preventDefault();
      show(slider.valueAsNumber + Math.sign(event.deltaY));
    },
    { passive: false },
  );
  const outlines = document.getElementById("outlines");
  const toggle = () => browser.classList.toggle("bare", !outlines.checked);
  outlines.addEventListener("change", toggle);
  for (const button of all("[data-slice]")) button.addEventListener("click", () => show(button.dataset.slice));
  // A browser restores the controls when the page is loaded again.
  addEventListener("pageshow", () => {
    show(slider.valueAsNumber);
    toggle();
  });
}

document.getElementById("save-edits")?.addEventListener("click", (event) => {
  const edits = JSON.parse(event.target.dataset.result);
  edits.drop = all("[data-drop]:checked").map((input) => Number(input.dataset.drop));
  const chosen = (name) =>
    all(`[data-${name}]`)
      .filter((input) => input.value)
      .map((input) => [input.dataset[name], input.value]);
  edits.category = Object.fromEntries(
    chosen("category")
      .filter(([number]) => !edits.drop.includes(Number(number)))
      .map(([number, value]) => [number, Number(value)]),
  );
  edits.gleason = Object.fromEntries(chosen("gleason"));
  const link = document.createElement("a");
  link.href = URL.createObjectURL(new Blob([JSON.stringify(edits, null, 1)], { type: "application/json" }));
  link.download = `edits-${edits.revision.slice(0, 8)}.json`;
  link.click();
});
