// A button with data-copy copies its snippet's text, or the text that data-copy-url answers with.

async function textFor(button) {
  if (!button.dataset.copyUrl) return button.closest(".snippet").querySelector("pre").textContent;
  const response = await fetch(button.dataset.copyUrl);
  if (!response.ok) throw new Error(response.statusText);
  return response.text();
}

async function write(text) {
  if (navigator.clipboard) return navigator.clipboard.writeText(text);
  // Pages served over plain HTTP have no clipboard API.
  const area = Object.assign(document.createElement("textarea"), { value: text, className: "unseen" });
  document.activeElement.after(area);
  area.select();
  const copied = document.execCommand("copy");
  area.remove();
  if (!copied) throw new Error("refused");
}

document.addEventListener("click", async (event) => {
  const button = event.target.closest("[data-copy]");
  if (!button) return;
  const label = button.querySelector("span");
  label.dataset.resting ??= label.textContent;
  const result = await textFor(button).then(write).then(() => "Copied", () => "Could not copy");
  label.textContent = document.getElementById("announcer").textContent = result;
  setTimeout(() => (label.textContent = label.dataset.resting), 1800);
});
