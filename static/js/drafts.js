// What a user has typed, kept in this tab's sessionStorage and nowhere else. Passwords and files are never kept.
//
// A draft is a form that the server has not taken yet, so it outlasts an ended login. Once the server confirms it
// (scheduling/views/drafts.py), only its long texts stay, under the name of the run or profile that they made.

const { user, home } = document.body.dataset;
const STORE = `schedviz ${home}`;
const MOST_KEPT = 20;

function stored() {
  try {
    return JSON.parse(sessionStorage.getItem(STORE));
  } catch {
    return null;
  }
}

function read() {
  const kept = stored();
  return kept?.user === user ? kept.entries : [];
}

// The newest entry is the first, and the oldest give way when the storage is full.
function write(entries) {
  for (let count = Math.min(entries.length, MOST_KEPT); count >= 0; count--) {
    try {
      return sessionStorage.setItem(STORE, JSON.stringify({ user, entries: entries.slice(0, count) }));
    } catch {}
  }
}

const without = (key) => read().filter((entry) => entry.key !== key);

function takeConfirmation() {
  const [, id, made] = document.cookie.match(/(?:^|; )schedviz_received=(\w+)\.([\w-]*)/) ?? [];
  const sent = id && read().find((entry) => entry.id === id);
  if (!sent) return;
  const texts = Object.fromEntries(sent.texts.map((name) => [name, sent.values[name]]));
  const others = without(sent.key).filter((entry) => entry.key !== made);
  write(made && sent.texts.length ? [{ key: made, values: texts }, ...others] : others);
}

function keptFields(form) {
  const isKept = (field) => !["password", "file", "submit", "button"].includes(field.type);
  return [...form.elements].filter((field) => isKept(field) && !["", "draft", "csrfmiddlewaretoken"].includes(field.name));
}

function fill(form, values) {
  form.dispatchEvent(new CustomEvent("draft:filling", { detail: values }));
  for (const field of keptFields(form).filter((each) => Object.hasOwn(values, each.name))) {
    const value = values[field.name];
    if (field.type === "checkbox") field.checked = value;
    else if (field.type === "radio") field.checked = field.value === value;
    else field.value = value;
  }
  form.dispatchEvent(new CustomEvent("draft:filled"));
}

function keep(marker) {
  const form = marker.form;
  const query = new URLSearchParams(location.search);
  const at = query.get("at");
  query.delete("at"); // a draft follows its author to another moment
  const key = `${location.pathname}?${query}`;

  function save() {
    const fields = keptFields(form).filter((field) => field.type !== "radio" || field.checked);
    const values = Object.fromEntries(fields.map((each) => [each.name, each.type === "checkbox" ? each.checked : each.value]));
    const texts = fields.filter((each) => each.type === "textarea" && each.value && !each.disabled).map((each) => each.name);
    marker.value = Date.now().toString(36) + Math.random().toString(36).slice(2);
    write([{ key, id: marker.value, at, values, texts }, ...without(key)]);
  }

  // Otherwise the Back button would fill the form in for whoever is logged in by then.
  form.autocomplete = "off";
  form.addEventListener("input", save);
  form.addEventListener("submit", save, { capture: true });
  form.querySelector("[data-discard]").addEventListener("click", () => {
    write(without(key));
    location.reload();
  });
  if ("bound" in marker.dataset) return save();

  const [original, draft] = [marker.dataset.made, key].map((wanted) => read().find((entry) => entry.key === wanted));
  if (original) {
    fill(form, original.values);
    form.querySelector("[data-trimmed]")?.remove();
  }
  if (draft) {
    if (draft.at !== at) delete draft.values.at;
    fill(form, draft.values);
    form.querySelector("[data-restored]").hidden = false;
  }
}

// A page from the browser's cache may be that of an earlier user, whose entries are gone.
const isRevisit = performance.getEntriesByType("navigation")[0]?.type === "back_forward";
const isOutdated = () => Boolean(user) && (stored()?.user ?? user) !== user;
addEventListener("pageshow", (event) => event.persisted && isOutdated() && location.replace(location.href));

if (isRevisit && isOutdated()) location.replace(location.href);
else if (user) write(read());
takeConfirmation();

// After the page's own modules, which may have to add the fields that a draft fills in.
document.addEventListener("DOMContentLoaded", () => document.querySelectorAll("input[name=draft]").forEach(keep));
document.addEventListener("submit", (event) => "logout" in event.target.dataset && write([]));
