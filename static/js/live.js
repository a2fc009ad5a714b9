// Quiet refresh. The freshness indicator polls for a stamp. When the stamp changes, a page marked data-live is
// replaced, but only while nobody is pointing at it or working in it. Otherwise a button offers the new data.

const main = document.querySelector("main");
const offer = document.getElementById("newer");
const offline = document.getElementById("offline");
const stamp = () => document.getElementById("freshness")?.dataset.stamp;
let shown = stamp();

function inUse() {
  const focused = main !== document.activeElement && main.contains(document.activeElement);
  return focused || main.matches(":hover") || !getSelection().isCollapsed || scrollY > 0;
}

async function refresh(asked) {
  const latest = stamp();
  const response = await fetch(location.href).catch(() => null);
  if (!response?.ok) return;
  const fresh = new DOMParser().parseFromString(await response.text(), "text/html").querySelector("main");
  if (!asked && inUse()) return void (offer.hidden = false);
  const opened = [...main.querySelectorAll("details[id][open]")].map((details) => details.id);
  main.replaceChildren(...fresh.childNodes);
  for (const id of opened) document.getElementById(id)?.setAttribute("open", "");
  htmx.process(main);
  shown = latest;
  offer.hidden = true;
}

document.addEventListener("htmx:beforeRequest", (event) => {
  if (document.hidden && event.target.id === "freshness") event.preventDefault();
});

document.addEventListener("htmx:afterSettle", (event) => {
  if (event.target.id !== "freshness" || !("live" in main.dataset) || stamp() === shown) return;
  if (inUse()) offer.hidden = false;
  else refresh(false);
});

document.addEventListener("htmx:afterRequest", ({ detail: { xhr } }) => {
  const aborted = xhr.readyState === XMLHttpRequest.UNSENT;
  if (offline && !aborted) offline.hidden = xhr.status > 0 && xhr.status < 500;
});

offer?.addEventListener("click", () => refresh(true));
