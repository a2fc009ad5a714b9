// The shortcuts that the dialog in base.html lists.

let going = false;

function step(by) {
  const links = [...document.querySelectorAll("main tbody tr, main [data-row]")]
    .map((row) => row.querySelector("a[href]"))
    .filter((link) => link?.offsetParent);
  const here = links.findIndex((link) => link.closest("tr, [data-row]").contains(document.activeElement));
  links[Math.max(0, Math.min(links.length - 1, here + by))]?.focus();
}

const actions = {
  "/": () => document.getElementById("search")?.select(),
  "?": () => document.getElementById("shortcuts").showModal(),
  f: () => document.querySelector(".filters input[type=search]")?.select(),
  g: () => (going = true),
  j: () => step(1),
  k: () => step(-1),
};

document.addEventListener("keydown", (event) => {
  if (event.key === "Escape") {
    const menu = document.querySelector(".menu[open]");
    menu?.removeAttribute("open");
    menu?.querySelector("summary").focus();
  }
  if (event.ctrlKey || event.metaKey || event.altKey || event.target.closest("input, select, textarea")) return;
  if (going) {
    going = false;
    document.querySelector(`.rail [data-key="${CSS.escape(event.key)}"]`)?.click();
  } else if (Object.hasOwn(actions, event.key)) {
    event.preventDefault();
    actions[event.key]();
  }
});

document.getElementById("show-shortcuts")?.addEventListener("click", actions["?"]);
