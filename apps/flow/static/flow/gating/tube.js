// The tube page. What is shown lies in the address's fragment, so that it survives a step to the next sample.
import { SIDE, drawAxes, drawDensity, drawGate, drawHistogram, element, percent } from "./drawing.js";
import { SHAPES, minus, shapeOf } from "./shapes.js";

const page = document.getElementById("tube").dataset;
const part = (name) => document.getElementById(`tube-${name}`);
const overlay = part("overlay");
const view = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
let plot, asked = 0, recipe = { gates: [] }, version;
let draft = null; // { shape, handles, complete, edited: the plotted gate that it replaces }
let saving = false;
let drag = null; // moves the draft to follow the pointer

async function call(url, options) {
  const response = await fetch(url, options).catch(() => {
    throw new Error("The server cannot be reached. Check your connection, and try again.");
  });
  const body = await response.json().catch(() => null);
  if (!response.ok) throw new Error(body?.errors?.map((each) => each.message).join(" ") ?? "The server did not answer.");
  return { body, etag: response.headers.get("ETag") };
}

const reporting = (work) => async (...given) => {
  part("error").hidden = true;
  try {
    await work(...given);
  } catch (error) {
    Object.assign(part("error"), { hidden: false, textContent: error.message });
  }
};

async function show(changes = {}) {
  const wanted = Object.entries({ ...view, ...changes, cohort: page.cohort }).filter(([, value]) => value);
  const turn = ++asked;
  const { body } = await call(`${page.plot}?${new URLSearchParams(wanted)}`);
  if (turn !== asked) return;
  plot = body;
  Object.assign(view, { gate: "", ...Object.fromEntries(wanted.filter(([name]) => name === "gate")) });
  Object.assign(view, { x: plot.x.label, y: plot.y.label });
  const fragment = `#${new URLSearchParams(view)}`;
  history.replaceState(null, "", fragment);
  for (const link of document.querySelectorAll("[data-keeps-view]")) link.hash = fragment;
  drawDensity(part("density"), plot.density, plot.events);
  part("count").textContent = `${plot.events.toLocaleString("en")} events`
    + (plot.one_in > 1 ? `, counting one in ${plot.one_in}` : "");
  listChannels();
  listGates();
  setDraft(null);
}

function listChannels() {
  for (const axis of ["x", "y"]) {
    part(axis).replaceChildren(...plot.histograms.map(({ label }) => new Option(label, label, false, label === view[axis])));
  }
  part("histograms").replaceChildren(...plot.histograms.map(({ label, counts }) => element("button", {
    class: [view.x, view.y].includes(label) ? "plotted" : "",
    title: label,
    click: reporting((event) => show({ [event.shiftKey ? "y" : "x"]: label })),
  }, drawHistogram(counts), label)));
}

const stored = (name) => recipe.gates.find((gate) => gate.name === name);
const button = (text, work) => element("button", { click: reporting(work) }, text);

function listGates() {
  const pooled = plot.gates.some((gate) => gate.pooled_share !== null);
  part("pooled").hidden = !pooled;
  const row = (gate, depth, ...cells) => element("tr", { class: gate === view.gate ? "shown" : "" },
    element("td", { style: `padding-left: ${0.6 + depth}rem` }, button(gate || "All events", () => show({ gate }))),
    ...cells.map((cell) => element("td", { class: "number" }, ...[cell].flat())));
  const branch = (parent, depth) => plot.gates.filter((gate) => gate.parent === parent).flatMap((gate) => [
    row(gate.name, depth, gate.events.toLocaleString("en"), percent(gate.share),
      ...(pooled ? [percent(gate.pooled_share)] : []), actions(gate)),
    ...branch(gate.name, depth + 1),
  ]);
  part("gates").replaceChildren(row("", 0, plot.all_events.toLocaleString("en"), "", "", ...(pooled ? [""] : [])), ...branch(null, 1));
}

function actions(gate) {
  const editable = "editable" in page && stored(gate.name);
  return [
    gate.adjusted && element("span", { class: "cp-badge", title: "It has a shape of its own in this sample" }, "adjusted"),
    gate.drawn && (editable ? button("Edit", () => edit(gate)) : button("Plot", () => locate(gate))),
    editable && gate.adjusted && button("Reset", () => forSample("reset", { name: gate.name })),
    editable && button("Delete", () => remove(gate)),
  ].filter(Boolean);
}

function locate(gate) {
  const [x, y = view.y === x ? view.x : view.y] = gate.drawn.axes.map((axis) => axis.channel);
  return show({ x, y, gate: gate.parent });
}

async function edit(gate) {
  await locate(gate);
  const shape = shapeOf(gate.drawn);
  setDraft({ shape, handles: SHAPES[shape].toHandles(plot, gate.drawn), complete: true, edited: gate });
  part("draft").gate.value = gate.name;
}

async function remove({ name }) {
  const gone = new Set([name]);
  for (const gate of recipe.gates) { // each comes after those that it depends on
    if (gone.has(gate.parent) || gate.operands?.some((operand) => gone.has(operand.gate))) gone.add(gate.name);
  }
  if (!confirm(`Delete ${[...gone].join(", ")} for the whole cohort?`)) return;
  await save(recipe.gates.filter((gate) => !gone.has(gate.name)));
  await show(gone.has(view.gate) ? { gate: "" } : {});
}

const JSON_HEADERS = { "Content-Type": "application/json", "X-CSRFToken": page.token };

async function forSample(action, content) {
  const body = JSON.stringify({ sample: Number(page.sample), ...content });
  await call(`${page.recipe}${action}/`, { method: "POST", headers: JSON_HEADERS, body });
  await show();
}

async function save(gates) {
  const headers = { ...JSON_HEADERS, "If-Match": version };
  ({ body: recipe, etag: version } = await call(page.recipe, { method: "PATCH", headers, body: JSON.stringify({ gates }) }));
}

async function saveDraft(event) {
  const { shape, handles, edited } = draft;
  if (handles.length < (shape === "polygon" ? 3 : 2)) throw new Error(SHAPES[shape].hint);
  const name = event.target.gate.value.trim();
  const axes = [view.x, view.y].slice(0, shape === "range" ? 1 : 2).map((channel) => ({ channel }));
  const drawn = { name, parent: view.gate || null, axes, ...SHAPES[shape].toGate(plot, handles) };
  if (event.submitter?.name === "adjust") return forSample("adjusted", { gate: { ...drawn, name: edited.name } });
  const renamed = (other) => (edited && other === edited.name ? name : other);
  const gates = recipe.gates.map((gate) => (gate.name === edited?.name ? drawn : {
    ...gate,
    parent: renamed(gate.parent),
    operands: gate.operands?.map((operand) => ({ ...operand, gate: renamed(operand.gate) })),
  }));
  await save(edited ? gates : [...gates, drawn]);
  await (edited?.adjusted ? forSample("reset", { name }) : show());
}

// A second click waits for nothing and does nothing.
async function submitOnce(event) {
  event.preventDefault();
  if (saving || !draft) return;
  saving = true;
  await saveDraft(event).finally(() => (saving = false));
}

function setDraft(next) {
  draft = next;
  if ("editable" in page) {
    part("tools").hidden = Boolean(draft);
    part("draft").hidden = !draft;
    if (!draft) part("draft").gate.value = "";
    part("draft").adjust.hidden = !draft?.edited;
    part("hint").textContent = !draft
      ? `A new gate lies within ${view.gate || "all events"}, and applies to every tube of the cohort that has its channels.`
      : draft.edited ? "Drag the gate or its handles. “Save gate” changes it for the whole cohort."
      : draft.complete ? "Drag the gate or its handles, then name and save it." : SHAPES[draft.shape].hint;
  }
  drawOverlay();
}

function drawOverlay() {
  // A gate's share is that of its parent, so it is drawn on its parent's events, and around its own.
  const gates = plot.gates.filter((gate) => gate.outline && gate.name !== draft?.edited?.name
    && [gate.parent ?? "", gate.name].includes(view.gate));
  const area = element("svg", { width: SIDE, height: SIDE }, ...gates.map((gate) => drawGate(plot, gate)));
  const handles = draft?.handles ?? [];
  if (handles.length) area.append(element("polygon", { class: "draft", points: SHAPES[draft.shape].outline(handles).join(" ") }));
  overlay.replaceChildren(...drawAxes(plot), area,
    ...handles.map(([cx, cy], number) => element("circle", { class: "handle", cx, cy, r: 6, "data-handle": number })));
  overlay.classList.toggle("drawing", Boolean(draft && !draft.complete));
}

function placeOf(event) {
  const { x, y } = new DOMPoint(event.clientX, event.clientY).matrixTransform(overlay.getScreenCTM().inverse());
  return [x, y].map((at) => Math.min(Math.max(at, 0), SIDE));
}

function completeDraft() {
  setDraft({ ...draft, complete: true });
  part("draft").gate.focus({ preventScroll: true });
}

overlay.addEventListener("pointerdown", (event) => {
  if (!draft) return;
  event.preventDefault();
  const from = placeOf(event), before = draft.handles, { handle } = event.target.dataset;
  if (draft.complete && handle) {
    drag = (to) => before.with(handle, draft.shape === "range" ? [to[0], SIDE / 2] : to);
  } else if (draft.complete && event.target.matches(".draft")) {
    drag = (to) => before.map((place) => minus(place, minus(from, draft.shape === "range" ? [to[0], from[1]] : to)));
  } else if (!draft.complete && draft.shape !== "polygon") {
    drag = (to) => SHAPES[draft.shape].dragged(from, to);
  } else if (!draft.complete && handle && before.length > 2) {
    completeDraft();
  } else if (!draft.complete) {
    setDraft({ ...draft, handles: [...before, from] });
  }
  if (drag) overlay.setPointerCapture(event.pointerId);
});
overlay.addEventListener("pointermove", (event) => {
  if (drag && draft) setDraft({ ...draft, handles: drag(placeOf(event)) });
});
overlay.addEventListener("pointerup", () => {
  if (drag && draft?.handles.length) completeDraft();
  drag = null;
});
document.addEventListener("keydown", (event) => event.key === "Escape" && draft && setDraft(null));
for (const axis of ["x", "y"]) part(axis).addEventListener("change", reporting(() => show({ [axis]: part(axis).value })));
for (const tool of document.querySelectorAll("[data-tool]")) {
  tool.addEventListener("click", () => plot && setDraft({ shape: tool.dataset.tool, handles: [], complete: false }));
}
part("draft")?.addEventListener("submit", reporting(submitOnce));
part("draft")?.addEventListener("reset", () => setDraft(null));

reporting(async () => {
  const loading = page.recipe && call(page.recipe).then(({ body, etag }) => ([recipe, version] = [body, etag]));
  // Another tube may lack the channels or the gate that were shown.
  const showing = show().catch(() => show({ x: "", y: "", gate: "" }));
  await Promise.all([loading, showing]);
  listGates();
})();
