// The what-if form: it shows the fields of the chosen question, and each change those that its action takes.
const form = document.getElementById("question");
const actions = JSON.parse(document.getElementById("actions").textContent);
const rows = document.getElementById("changes");
const total = document.getElementById("id_change-TOTAL_FORMS");

function describe(row) {
  const action = actions[row.querySelector("select").value];
  const [target, value] = row.querySelectorAll("input");
  target.labels[0].textContent = action.target[0] + action.target.slice(1).toLowerCase();
  target.setAttribute("list", action.target);
  value.placeholder = action.value;
  value.closest(".field").hidden = !action.value;
  if (!action.value) value.value = "";
}

function addRow() {
  const blank = document.getElementById("new-change").innerHTML;
  rows.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", rows.children.length));
}

function update() {
  for (const part of form.querySelectorAll("[data-questions]")) {
    part.hidden = !part.dataset.questions.split(" ").includes(form.elements.question.value);
    for (const field of part.querySelectorAll("input, textarea")) field.disabled = part.hidden;
  }
  total.value = rows.children.length;
  rows.querySelectorAll(".change").forEach(describe);
}

document.getElementById("add-change").addEventListener("click", () => {
  addRow();
  update();
  rows.lastElementChild.querySelector("select").focus();
});
form.addEventListener("draft:filling", ({ detail: values }) => {
  while (rows.children.length < Number(values[total.name] ?? 0)) addRow();
});
form.addEventListener("draft:filled", update);
form.addEventListener("change", update);
update();
