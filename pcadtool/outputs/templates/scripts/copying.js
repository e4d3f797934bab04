// A button with data-copy="SELECTOR" puts that element's text on the clipboard.
import { all, one } from "./dom.js";

for (const button of all("[data-copy]")) {
  const label = button.textContent;
  button.addEventListener("click", async () => {
    const copied = navigator.clipboard.writeText(one(button.dataset.copy).textContent);
    button.textContent = await copied.then(
      () => "Copied",
      () => "Not copied; select the text",
    );
  });
  button.addEventListener("blur", () => {
    button.textContent = label;
  });
}
