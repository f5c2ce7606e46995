// Unfold's own listener takes every file input for one of its widgets, and fails on a plain one.
for (const form of document.querySelectorAll(".recipe-form")) {
  form.addEventListener("change", (event) => event.stopPropagation(), { capture: true });
}
