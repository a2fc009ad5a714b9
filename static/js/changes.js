// The rows of a what-if: each shows the fields that its action takes, and more can be added.
const actions = JSON.parse(document.getElementById("actions").textContent);
const rows = document.getElementById("changes");

function describe(row) {
  const action = actions[row.querySelector("select").value];
  const [target, value] = row.querySelectorAll("input");
  target.labels[0].textContent = action.target[0] + action.target.slice(1).toLowerCase();
  target.setAttribute("list", action.target);
  value.placeholder = action.value;
  value.closest(".field").hidden = !action.value;
  if (!action.value) value.value = "";
}

rows.addEventListener("change", (event) => describe(event.target.closest(".change")));
document.getElementById("add-change").addEventListener("click", () => {
  const total = document.getElementById("id_change-TOTAL_FORMS");
  const blank = document.getElementById("new-change").innerHTML;
  rows.insertAdjacentHTML("beforeend", blank.replaceAll("__prefix__", total.value));
  total.value = Number(total.value) + 1;
  describe(rows.lastElementChild);
  rows.lastElementChild.querySelector("select").focus();
});
rows.querySelectorAll(".change").forEach(describe);
