import { all } from "./dom.js";
import "./copying.js";
import "./signing.js";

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
