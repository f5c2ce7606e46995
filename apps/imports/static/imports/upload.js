// Sends dropped files and folders to an import through the API, a few at a time, and then asks for its preview.
import { filesIn } from "./dropped.js";

const FILES_AT_ONCE = 50;
const BYTES_AT_ONCE = 64e6;
const ATTEMPTS = 3;

const upload = document.querySelector("[data-upload]");
const zones = [...upload.querySelectorAll("[data-zone]")];
const sending = upload.querySelector("[data-sending]");
const refusal = upload.querySelector("[data-refusal]");
const waiting = new Map(); // by path; a file leaves when it has arrived, so that a second try sends only the rest
let importId = upload.dataset.import;
let busy = false;

for (const zone of zones) {
  zone.addEventListener("dragover", () => zone.classList.add("over"));
  zone.addEventListener("dragleave", () => zone.classList.remove("over"));
  zone.addEventListener("drop", async ({ dataTransfer }) => {
    zone.classList.remove("over");
    const items = [...dataTransfer.items].filter((item) => item.kind === "file");
    const dropped = items.map((item) => item.webkitGetAsEntry() ?? item.getAsFile());
    choose(zone, (await Promise.all(dropped.map(filesIn))).flat());
  });
  zone.addEventListener("change", picked, { capture: true });
}
// A file dropped beside the zones must not replace the page.
for (const name of ["dragover", "drop"]) addEventListener(name, (event) => event.preventDefault());
addEventListener("beforeunload", (event) => busy && event.preventDefault());
upload.addEventListener("change", showKind);
upload.addEventListener("submit", (event) => {
  event.preventDefault();
  send();
});
showKind();
// Files may have been chosen before this script arrived.
for (const input of upload.querySelectorAll("[type=file]")) if (input.files.length) input.dispatchEvent(new Event("change"));

function picked(event) {
  event.stopPropagation(); // Unfold's own listener takes every file input for one of its widgets
  const files = [...event.target.files].map((file) => ({ file, path: file.webkitRelativePath || file.name }));
  choose(event.currentTarget, files);
  event.target.value = "";
}

function showKind() {
  const hint = upload.querySelector("[name=kind]:checked")?.dataset.hint;
  if (hint === undefined) return;
  zones[0].hidden = !hint;
  zones[0].querySelector("[data-hint]").textContent = hint;
  for (const each of waiting.values()) if (!hint && each.field === "data") waiting.delete(each.path);
  showChosen();
}

function choose(zone, files) {
  for (const each of files) waiting.set(each.path, { ...each, field: zone.dataset.zone });
  showChosen();
  if (upload.dataset.import) send();
}

function showChosen() {
  for (const zone of zones) {
    const own = [...waiting.values()].filter((each) => each.field === zone.dataset.zone);
    const label = zone.querySelector("[data-chosen]");
    label.replaceChildren();
    if (!own.length) continue;
    const clear = Object.assign(document.createElement("button"), { type: "button", className: "cp-link" });
    clear.textContent = "Clear";
    clear.addEventListener("click", () => {
      for (const each of own) waiting.delete(each.path);
      showChosen();
    });
    label.append(`${own.length === 1 ? own[0].path : `${own.length} files`}, ${size(bytesOf(own))} `, clear);
  }
}

async function send() {
  if (busy) return;
  busy = refusal.hidden = true;
  try {
    const total = bytesOf([...waiting.values()]);
    check(total);
    const api = upload.dataset.upload;
    importId ??= (await post(api, new FormData(upload))).id;
    for (const field of upload.querySelectorAll(".cp-field [name], [name=kind]")) field.disabled = true;
    sending.hidden = false;
    for (let sent = 0, batch; (batch = nextBatch()).length; sent += bytesOf(batch)) {
      const show = (share) => showProgress(sent + share * bytesOf(batch), total);
      await post(`${api}${importId}/files/`, formOf(batch), show, ATTEMPTS);
      for (const each of batch) waiting.delete(each.path);
    }
    // If it is too early for a preview, the import's page says so when asked for one.
    await post(`${api}${importId}/preview/`).catch(() => null);
    busy = false;
    location.assign(`${upload.dataset.pages}${importId}/change/`);
  } catch (error) {
    refusal.textContent = error.message;
    busy = refusal.hidden = false;
    showChosen();
  }
}

function check(total) {
  const { maxFiles, maxBytes } = upload.dataset;
  const hasData = [...waiting.values()].some((each) => each.field === (zones[0].hidden ? "sheet" : "data"));
  if (!importId && !hasData) throw new Error(zones[0].hidden ? "Choose a sheet first." : "Choose the data first.");
  if (waiting.size > maxFiles || total > maxBytes) {
    throw new Error(`An import takes ${maxFiles} files and ${size(maxBytes)} at most. Import them in parts.`);
  }
}

function nextBatch() {
  const batch = [];
  for (const each of waiting.values()) {
    if (batch.length === FILES_AT_ONCE || (batch.length && bytesOf([...batch, each]) > BYTES_AT_ONCE)) break;
    batch.push(each);
  }
  return batch;
}

function formOf(batch) {
  const form = new FormData();
  for (const { field, file, path } of batch) {
    form.append(field, file);
    if (field === "data") form.append("path", path);
  }
  return form;
}

// Unlike fetch, XMLHttpRequest tells how much has been sent.
async function post(url, body, onProgress, attempts = 1) {
  const request = new XMLHttpRequest();
  request.open("POST", url);
  request.responseType = "json";
  request.setRequestHeader("X-CSRFToken", upload.elements.csrfmiddlewaretoken.value);
  request.upload.onprogress = ({ loaded, total }) => onProgress?.(loaded / total);
  await new Promise((ended) => {
    request.onloadend = ended;
    request.send(body);
  });
  if (request.status >= 200 && request.status < 300) return request.response;
  if (attempts > 1 && (request.status === 0 || request.status >= 500)) {
    await new Promise((resume) => setTimeout(resume, 2000));
    return post(url, body, onProgress, attempts - 1);
  }
  const messages = request.response?.errors?.map((problem) => problem.message).join("\n");
  throw new Error(messages ?? "The connection was lost. Try again: the files that have arrived are kept.");
}

function showProgress(sent, total) {
  sending.querySelector("progress").value = total ? sent / total : 1;
  sending.querySelector("p").textContent = sent < total ? `${size(sent)} of ${size(total)} sent` : "Storing the files";
}

function bytesOf(files) {
  return files.reduce((sum, each) => sum + each.file.size, 0);
}

function size(bytes) {
  const [unit, scale] = bytes >= 1e9 ? ["GB", 1e9] : bytes >= 1e6 ? ["MB", 1e6] : ["kB", 1e3];
  return `${(bytes / scale).toFixed(1)} ${unit}`;
}
