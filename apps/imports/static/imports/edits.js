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
