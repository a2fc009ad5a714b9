// The theme switch, menus, and forms that ask before they act.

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

// On a phone the navigation is a strip that scrolls sideways.
const current = document.querySelector(".rail [aria-current]");
if (current) current.parentElement.scrollLeft = current.offsetLeft - innerWidth / 2 + current.offsetWidth / 2;
