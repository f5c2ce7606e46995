// A sheet has more cells than a form may send, so a cell gets its name only when it is changed.
for (const card of document.querySelectorAll("[data-edits]")) {
  const fields = card.querySelectorAll("[data-name], .cp-field [name]");
  for (const field of fields) {
    field.setAttribute("form", "import");
    field.addEventListener("input", () => {
      if (field.dataset.name) field.name = field.dataset.name;
      field.classList.add("changed");
      // What would be imported is no longer what the page shows.
      document.querySelector("[data-commit]")?.remove();
      document.querySelector("[data-preview]").classList.add("cp-primary");
    });
  }
}

// A search loads the page anew, so it first saves what was typed.
for (const search of document.querySelectorAll("form[data-search]")) {
  search.addEventListener("submit", (event) => {
    if (!document.querySelector("[data-edits] .changed")) return;
    event.preventDefault();
    const form = document.getElementById("import");
    for (const [name, value] of [["do", "find"], ["find", search.elements.find.value]]) {
      form.append(Object.assign(document.createElement("input"), { type: "hidden", name, value }));
    }
    form.action = search.getAttribute("action");
    form.submit();
  });
}
