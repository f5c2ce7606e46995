// A click on a heading sorts a table that is marked `data-sortable`.
document.addEventListener("click", (event) => {
  const heading = event.target.closest("table[data-sortable] th");
  if (!heading) return;
  const table = heading.closest("table");
  const direction = heading.ariaSort === "ascending" ? -1 : 1;
  for (const other of table.querySelectorAll("th")) other.ariaSort = null;
  heading.ariaSort = direction === 1 ? "ascending" : "descending";

  const text = (row) => row.cells[heading.cellIndex].textContent.trim();
  const rows = [...table.tBodies[0].rows];
  const filled = rows.filter(text).sort((first, second) => direction * compareCells(text(first), text(second)));
  table.tBodies[0].append(...filled, ...rows.filter((row) => !text(row)));
});

function compareCells(first, second) {
  const number = (text) => parseFloat(text.replaceAll(",", "").replace("−", "-"));
  return number(first) - number(second) || first.localeCompare(second, undefined, { numeric: true });
}

// The server acts once on a double click, but the browser would drop the first answer, with its message.
const sentAt = new WeakMap();
document.addEventListener("submit", (event) => {
  if (event.defaultPrevented) return;
  if (event.timeStamp - sentAt.get(event.target) < 1000) event.preventDefault();
  else sentAt.set(event.target, event.timeStamp);
});
