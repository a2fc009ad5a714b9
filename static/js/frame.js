// The theme switch, menus, forms that ask before they act, and links that follow the filters.

const root = document.documentElement;

document.getElementById("theme")?.addEventListener("click", (event) => {
  const dark = root.dataset.theme ? root.dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  root.dataset.theme = dark ? "light" : "dark";
  // A cookie, so that the server sends the next page in the right theme.
  const path = event.currentTarget.dataset.path;
  document.cookie = `schedviz_theme=${root.dataset.theme}; path=${path}; max-age=31536000; samesite=lax`;
});

document.addEventListener("click", (event) => {
  for (const menu of document.querySelectorAll(".menu[open]")) menu.open = menu.contains(event.target);
});

document.addEventListener("submit", (event) => {
  const question = event.target.dataset.confirm;
  if (question && !confirm(question)) event.preventDefault();
});

// A filter swaps only its table, and changes the address. Whatever else repeats the address is taken from the same
// answer, so that no link or form leads back to the filters of before.
document.addEventListener("htmx:beforeSwap", ({ detail }) => {
  if (!detail.shouldSwap || !detail.requestConfig.elt.matches("form.filters")) return;
  const answer = new DOMParser().parseFromString(detail.serverResponse, "text/html");
  for (const stale of document.querySelectorAll("#banners, [data-follows-query]")) {
    const fresh = answer.getElementById(stale.id);
    if (fresh && stale !== detail.target) stale.replaceWith(fresh);
  }
});

// On a phone the navigation is a strip that scrolls sideways.
const current = document.querySelector(".rail [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 2 + current.offsetWidth / 2;
