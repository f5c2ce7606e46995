// The explorer of a find_populations result. The server applies the edits; until they are saved, they live only here.
import { element } from "../flow/gating/drawing.js";
import { GREY, SHADES, across, axes, bars, colourScale, css, percent, scatter, shade, swatch } from "./drawing.js";

const MOST_PANELS = 12;
const PASSES = 500;
const page = document.getElementById("explorer").dataset;
const part = (name) => document.getElementById(`explorer-${name}`);
const palette = JSON.parse(page.palette);
const query = new URLSearchParams(location.search);

if (query.has("set")) part("version").value = query.get("set");
const saved = Number(part("version").value) || null; // the id of the version that the edits start from
let edits = [];
let view; // the tube's channels, samples and populations
let cells; // of the map: x, y, cluster and sample, and each channel once it has been shown
let selected = []; // names of populations
let pairs = null; // the plots' channels, once the user has chosen any
let turn = 0;

async function call(url, body) {
  const headers = { "Content-Type": "application/json", "X-CSRFToken": page.token };
  const response = await fetch(url, body && { method: "POST", headers, body: JSON.stringify(body) }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (!response?.ok) throw new Error(answer?.errors?.map((each) => each.message).join(" ") ?? "The server did not answer. Try again.");
  return answer;
}

const reporting = (work) => async (event) => {
  if (event?.type === "submit") event.preventDefault();
  part("error").hidden = true;
  try {
    await work(event);
  } catch (error) {
    Object.assign(part("error"), { hidden: false, textContent: error.message });
    part("error").scrollIntoView({ block: "nearest" });
  }
};

async function load(tube, wanted = edits) {
  const from = { ...(tube && { tube }), ...(saved && { set: saved }) };
  const fresh = await (wanted.length ? call(`${page.map}preview/`, { ...from, edits: wanted }) : call(`${page.map}?${new URLSearchParams(from)}`));
  if (fresh.tube !== view?.tube) {
    const drawn = await call(`${page.map}cells/?${new URLSearchParams({ tube: fresh.tube })}`);
    // Cells come sample by sample. Drawn in that order, the last sample would hide the others.
    const order = [];
    for (let first = 0; first < PASSES; first++) {
      for (let cell = first; cell < drawn.x.length; cell += PASSES) order.push(cell);
    }
    cells = { ...drawn, x: across(drawn.x, [0, 1]), y: across(drawn.y, [0, 1]), order, channels: new Map(), colours: new Map() };
    [selected, pairs] = [[], null];
    listChoices(fresh);
  }
  const known = new Set(fresh.tube === view?.tube ? view.populations.map((each) => each.name) : fresh.populations.map((each) => each.name));
  [view, edits] = [fresh, wanted];
  const names = view.populations.map((each) => each.name);
  const added = names.filter((name) => !known.has(name));
  selected = added.length ? added : selected.filter((name) => names.includes(name));
  cells.populationOf = [];
  for (const population of view.populations) {
    const first = Math.min(...population.clusters); // so a population keeps its colour through others' edits
    if (!cells.colours.has(first)) cells.colours.set(first, palette[cells.colours.size % palette.length]);
    population.colour = cells.colours.get(first);
    for (const cluster of population.clusters) cells.populationOf[cluster] = population;
  }
  await draw();
  prefetch().catch(() => {}); // a click asks again, and then reports the fault
}

// So that a first click on a population need not wait for its plots' markers.
async function prefetch() {
  const own = cells;
  for (const label of new Set(view.populations.flatMap((each) => each.plots.flat()))) {
    if (cells === own) await levels(label);
  }
}

function listChoices({ tube, tubes, channels, annotations }) {
  const options = (kind, names) => names.map((name) => new Option(name, `${kind}:${name}`));
  const refill = (select, ...children) => {
    const before = select.value;
    select.replaceChildren(...children);
    if ([...select.options].some((option) => option.value === before)) select.value = before;
  };
  part("tube").replaceChildren(...tubes.map((name) => new Option(name, name, false, name === tube)));
  part("tube").parentElement.hidden = tubes.length < 2;
  refill(part("colour"), new Option("Population", "population:"), new Option("Sample", "sample:"),
    element("optgroup", { label: "Annotation" }, ...options("annotation", annotations)),
    element("optgroup", { label: "Marker" }, ...options("marker", channels.map((each) => each.label))));
  refill(part("split"), new Option("Nothing", ""), new Option("Sample", "sample:"), ...options("annotation", annotations));
  part("by").replaceChildren(new Option("where it divides", ""), ...channels.filter((each) => each.clustered).map((each) => new Option(`by ${each.label}`, each.label)));
}

const choice = (name) => part(name).value.split(/:(.*)/s);
const channelCalled = (label) => view.channels.find((each) => each.label === label);
const populationOf = (cell) => cells.populationOf[cells.cluster[cell]];
const chosen = () => view.populations.filter((each) => selected.includes(each.name));

// The groups' names, and each sample's place among them.
function groupsBy([kind, annotation]) {
  const values = view.samples.map((each) => (kind === "sample" ? each.sample : kind ? each.annotations[annotation] ?? "no value" : ""));
  const names = [...new Set(values)].sort(new Intl.Collator("en", { numeric: true }).compare);
  const places = new Map(names.map((name, place) => [name, place]));
  return { names, ofSample: values.map((value) => places.get(value)) };
}

function levels(label) {
  if (!cells.channels.has(label)) {
    const [own, { limits }] = [cells.channels, channelCalled(label)];
    own.set(label, call(`${page.map}marker/?${new URLSearchParams({ tube: view.tube, marker: label })}`).then(
      ({ values }) => across(values, limits),
      (error) => { own.delete(label); throw error; }));
  }
  return cells.channels.get(label);
}

async function draw() {
  const mine = ++turn;
  for (const each of view.populations) each.isSelected = selected.includes(each.name);
  drawHeatMap();
  drawTools();
  const maps = await mapPanels();
  if (mine !== turn) return;
  part("maps").replaceChildren(...maps.panels);
  part("legend").replaceChildren(...maps.legend);
  part("overview").classList.toggle("split", maps.panels.length > 1);
  part("overview").classList.toggle("many", view.channels.length > 16);
  drawShares();
  const plots = await markerPlots();
  if (mine === turn) part("plots").replaceChildren(...plots);
}

async function colouring() {
  const [kind, name] = choice("colour");
  if (kind === "population") return { colourOf: (cell) => populationOf(cell).colour, legend: [] };
  if (kind === "marker") {
    const values = await levels(name);
    return { colourOf: (cell) => SHADES[Math.floor(255 * values[cell])], legend: [colourScale(channelCalled(name))] };
  }
  const groups = groupsBy([kind, name]);
  return { colourOf: (cell) => palette[groups.ofSample[cells.sample[cell]] % palette.length], legend: legendOf(groups) };
}

const legendOf = ({ names }) => (names.length > palette.length ? [] : names.map((name, place) => element("span", {}, swatch(palette[place]), name)));

async function mapPanels() {
  const { colourOf, legend } = await colouring();
  const groups = groupsBy(choice("split"));
  const members = groups.names.map(() => []);
  for (const cell of cells.order) members[groups.ofSample[cells.sample[cell]]].push(cell);
  const dims = selected.length && choice("colour")[0] === "population";
  const panels = members.slice(0, MOST_PANELS).map((own, place) => {
    const layers = [{ cells: own, colourOf: dims ? () => GREY : colourOf }];
    if (dims) layers.push({ cells: own.filter((cell) => populationOf(cell).isSelected), colourOf });
    const canvas = scatter(cells.x, cells.y, layers, members.length > 4 ? 480 : 880);
    canvas.addEventListener("click", reporting((event) => select(populationAt(event, own)?.name, event.shiftKey)));
    canvas.addEventListener("mousemove", (event) => (canvas.title = populationAt(event, own)?.name ?? ""));
    const caption = `${groups.names[place] && `${groups.names[place]}: `}${own.length.toLocaleString("en")} cells`;
    return element("figure", {}, canvas, element("figcaption", {}, caption));
  });
  const more = members.length > MOST_PANELS ? [element("span", {}, `The first ${MOST_PANELS} of ${members.length} are shown.`)] : [];
  return { panels, legend: [...legend, ...more] };
}

function populationAt({ offsetX, offsetY, target }, among) {
  const [x, y] = [offsetX / target.clientWidth, 1 - offsetY / target.clientHeight];
  let [nearest, least] = [null, 0.02 ** 2];
  for (const cell of among) {
    const distance = (cells.x[cell] - x) ** 2 + (cells.y[cell] - y) ** 2;
    if (distance < least) [nearest, least] = [cell, distance];
  }
  return nearest === null ? null : populationOf(nearest);
}

function select(name, adds) {
  if (!adds) selected = name ? [name] : [];
  else if (name) selected = selected.includes(name) ? selected.filter((each) => each !== name) : [...selected, name];
  return draw();
}

function drawHeatMap() {
  const columns = [...view.channels.keys()].sort((a, b) => view.channels[b].clustered - view.channels[a].clustered);
  const heading = (column) => {
    const { label, marker, clustered } = view.channels[column];
    const isUnique = view.channels.filter((each) => each.marker === marker).length === 1;
    const show = reporting(() => { part("colour").value = `marker:${label}`; return draw(); });
    return element("th", { class: clustered ? "marker" : "marker unclustered" }, element("button", { click: show, title: `Colour the map by ${label}` }, isUnique ? marker : label));
  };
  const row = ({ name, share, colour, levels: heat }) => {
    const box = element("input", { type: "checkbox", "aria-label": `Select ${name}`, change: reporting(() => select(name, true)) });
    box.checked = selected.includes(name);
    const tile = (column) => {
      const made = element("td", { class: "tile", title: `${view.channels[column].label} in ${name}` });
      if (heat[column] !== null) made.style.background = css(shade(heat[column]));
      return made;
    };
    return element("tr", { class: box.checked ? "selected" : "" },
      element("td", { class: "name" }, box, swatch(colour), element("button", { title: name, click: reporting((event) => select(name, event.shiftKey)) }, name)),
      element("td", { class: "number" }, percent(share)), ...columns.map(tile));
  };
  part("heat").replaceChildren(
    element("thead", {}, element("tr", {}, element("th", {}, "Population"), element("th", { class: "number" }, "Share"), ...columns.map(heading))),
    element("tbody", {}, ...view.populations.map(row)));
}

async function markerPlots() {
  const [first] = chosen();
  if (!first) return [];
  const shown = pairs ?? first.plots;
  const inside = cells.order.filter((cell) => populationOf(cell).isSelected);
  const layers = [{ cells: cells.order, colourOf: () => GREY }, { cells: inside, colourOf: (cell) => populationOf(cell).colour }];
  return Promise.all(shown.map(async (pair, place) => {
    const picker = (axis) => element("label", {}, `${"XY"[axis]} `, element("select", {
      class: "explorer-input",
      change: reporting((event) => { pairs = shown.with(place, pair.with(axis, event.target.value)); return draw(); }),
    }, ...view.channels.map(({ label }) => new Option(label, label, false, label === pair[axis]))));
    const [x, y] = await Promise.all(pair.map(levels));
    return element("div", {},
      element("div", { class: "explorer-plot" }, scatter(x, y, layers, 480), axes(...pair.map(channelCalled))),
      element("div", { class: "cp-row" }, picker(0), picker(1)));
  }));
}

function drawShares() {
  const populations = chosen();
  if (!populations.length) return;
  const by = [choice("split"), choice("colour")].find(([kind]) => kind === "annotation") ?? [""];
  const groups = groupsBy(by);
  const order = [...view.samples.keys()].sort((a, b) => groups.ofSample[a] - groups.ofSample[b]);
  part("shares").replaceChildren(bars(order.map((row) => ({
    name: view.samples[row].sample,
    share: populations.reduce((sum, each) => sum + each.shares[row], 0),
    colour: by[0] ? palette[groups.ofSample[row] % palette.length] : populations[0].colour,
  }))), element("div", { class: "explorer-legend" }, ...(by[0] ? legendOf(groups) : [])));
}

function drawTools() {
  part("chosen").hidden = !selected.length;
  part("hint").hidden = selected.length > 0;
  part("title").textContent = selected.join(" and ");
  for (const tool of document.querySelectorAll("[data-edits]")) tool.hidden = !view.may_edit;
  part("links").hidden = !saved || edits.length > 0;
  part("rename").elements.name.value = selected[0] ?? "";
  part("rename").elements.go.textContent = selected.length > 1 ? `Merge ${selected.length} under this name` : "Rename";
  part("divide").hidden = selected.length !== 1;
  part("undo").disabled = !edits.length;
  part("status").textContent = edits.length ? `${edits.length} unsaved change${edits.length > 1 ? "s" : ""}` : "";
}

const edit = (change) => load(view.tube, [...edits, { tube: view.tube, populations: selected, ...change }]);

async function save() {
  const start = saved ? { based_on: saved } : { job: Number(page.job) };
  const made = await call(page.sets, { ...start, name: part("save").elements.name.value, edits });
  edits = [];
  open(made.id);
}

function open(version) {
  location.search = new URLSearchParams({ set: version, tube: view.tube });
}

part("tube").addEventListener("change", reporting((event) => load(event.target.value)));
const { name, url } = part("version").selectedOptions[0]?.dataset ?? {};
if (name) part("save").elements.name.value = name;
if (url) part("links").href = url;
part("version").addEventListener("change", (event) => {
  open(event.target.value);
  event.target.value = saved ?? "found"; // in case unsaved changes keep the user here
});
part("colour").addEventListener("change", reporting(draw));
part("split").addEventListener("change", reporting(draw));
part("rename").addEventListener("submit", reporting((event) => edit({ action: selected.length > 1 ? "merge" : "rename", name: event.target.elements.name.value })));
part("divide").addEventListener("submit", reporting(() => edit({ action: "split", marker: part("by").value || null })));
part("undo").addEventListener("click", reporting(() => load(view.tube, edits.slice(0, -1))));
part("save").addEventListener("submit", reporting(save));
window.addEventListener("beforeunload", (event) => edits.length && event.preventDefault());
reporting(() => load(query.get("tube")))();
