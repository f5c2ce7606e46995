// Sends the chosen files to the API a few at a time. A sheet speaks of the files that came with or before it.
import { filesIn } from "../imports/dropped.js";

const FILES_AT_ONCE = 40;

const form = document.querySelector("[data-drop]");
const zone = form.querySelector("[data-zone]");
const status = form.querySelector("[data-chosen]");
const refusal = form.querySelector("[role=alert]");
const button = form.querySelector("button");
const chosen = new Map(); // by path

for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
zone.addEventListener("dragover", () => zone.classList.add("over"));
zone.addEventListener("dragleave", () => zone.classList.remove("over"));
zone.addEventListener("drop", async ({ dataTransfer }) => {
  zone.classList.remove("over");
  const items = [...dataTransfer.items].filter((item) => item.kind === "file");
  choose((await Promise.all(items.map((item) => filesIn(item.webkitGetAsEntry() ?? item.getAsFile())))).flat());
});
zone.addEventListener("change", picked, { capture: true });
form.addEventListener("submit", async (event) => {
  event.preventDefault();
  button.disabled = refusal.hidden = true;
  try {
    await send();
    location.assign(form.dataset.worklist);
  } catch (error) {
    refusal.textContent = error.message;
    button.disabled = refusal.hidden = false;
  }
});

function picked(event) {
  event.stopPropagation(); // Unfold's own listener takes every file input for one of its widgets
  choose([...event.target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name })));
}

function choose(files) {
  for (const { file, path } of files) chosen.set(path, file);
  status.textContent = chosen.size === 1 ? "1 file" : `${chosen.size} files`;
}

async function send() {
  if (!chosen.size) throw new Error("Choose the files first.");
  const isTable = (path) => /\.(csv|tsv|txt|xlsx?)$/i.test(path);
  const paths = [...chosen.keys()].sort((a, b) => isTable(a) - isTable(b) || chosen.get(b).size - chosen.get(a).size);
  for (let sent = 0; sent < paths.length; sent += FILES_AT_ONCE) {
    status.textContent = `${sent} of ${paths.length} files sent`;
    await post(paths.slice(sent, sent + FILES_AT_ONCE), sent + FILES_AT_ONCE < paths.length);
  }
}

async function post(paths, more) {
  const body = new FormData(form);
  body.delete("csrfmiddlewaretoken");
  body.set("more", more);
  for (const path of paths) {
    body.append("files", chosen.get(path));
    body.append("paths", path);
  }
  const headers = { "X-CSRFToken": form.elements.csrfmiddlewaretoken.value };
  const response = await fetch(form.dataset.drop, { method: "POST", headers, body }).catch(() => null);
  if (response?.ok) return;
  const problems = (await response?.json().catch(() => null))?.errors;
  throw new Error(problems?.map((each) => each.message).join("\n") ?? "The connection was lost. Try again: no file is taken twice.");
}
