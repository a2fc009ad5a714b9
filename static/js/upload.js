// Dropping files on the import form, and showing how much of them has been sent.

for (const type of ["dragover", "dragleave", "drop"]) {
  document.addEventListener(type, (event) => {
    event.preventDefault();
    const zone = document.querySelector(".dropzone");
    zone.classList.toggle("over", type === "dragover");
    if (type === "drop") zone.querySelector("input").files = event.dataTransfer.files;
  });
}

function tell(text) {
  const sending = document.getElementById("sending");
  sending.hidden = false;
  sending.querySelector("[role=status]").textContent = text;
}

document.addEventListener("htmx:xhr:progress", ({ target, detail: { loaded, total } }) => {
  if (target.id !== "upload" || !total) return;
  target.querySelector("progress").value = loaded / total;
  tell(loaded < total ? `Uploading: ${Math.floor((100 * loaded) / total)}%` : "Handing it to a worker");
});

document.addEventListener("htmx:afterRequest", ({ target, detail: { xhr } }) => {
  if (target.id !== "upload" || (xhr.status > 0 && xhr.status < 400)) return;
  const plain = xhr.getResponseHeader("Content-Type")?.startsWith("text/plain");
  tell(`The upload failed. ${plain ? xhr.responseText : xhr.statusText || "The connection was lost, or the file is too large."}`);
});
