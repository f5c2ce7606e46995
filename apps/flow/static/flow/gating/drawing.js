// Drawing a plot. Places in the plotting area are [x, y] in its own units, 0 to SIDE, with y downwards.

export const SIDE = 512;
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];

export function element(tag, attributes = {}, ...children) {
  const isSvg = ["svg", "g", "path", "polygon", "circle", "rect", "text"].includes(tag);
  const made = isSvg ? document.createElementNS("http://www.w3.org/2000/svg", tag) : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") made.addEventListener(name, value);
    else made.setAttribute(name, value);
  }
  made.append(...children);
  return made;
}

export function toPlace(plot, [x, y]) {
  const share = (value, [low, high]) => (value - low) / (high - low);
  return [SIDE * share(x, plot.x.limits), SIDE * (1 - share(y, plot.y.limits))];
}

export function toValues(plot, [x, y]) {
  const value = (share, [low, high]) => low + share * (high - low);
  return [value(x / SIDE, plot.x.limits), value(1 - y / SIDE, plot.y.limits)];
}

// Every bin that holds an event is a dot, coloured by how crowded its surroundings are.
export function drawDensity(canvas, counts, events) {
  const size = (canvas.width = canvas.height = counts.length);
  const reach = events > 5000 ? 2 : 6;
  const dots = [];
  counts.forEach((row, y) => row.forEach((count, x) => {
    if (!count) return;
    let crowd = 0;
    for (let up = -reach; up <= reach; up++) {
      for (let across = -reach; across <= reach; across++) {
        crowd += (counts[y + up]?.[x + across] ?? 0) * (reach + 1 - Math.abs(up)) * (reach + 1 - Math.abs(across));
      }
    }
    dots.push({ x, y, level: Math.sqrt(crowd) });
  }));
  const levels = dots.map((dot) => dot.level).sort((a, b) => a - b);
  const [least, most] = [levels[0], levels[Math.floor(0.99 * levels.length)]];
  const image = new ImageData(size, size);
  for (const { x, y, level } of dots) {
    const at = Math.min((level - least) / (most - least || 1), 0.999) * (VIRIDIS.length - 1);
    const [from, to] = VIRIDIS.slice(Math.floor(at));
    image.data.set([...from.map((part, i) => part + (at % 1) * (to[i] - part)), 255], 4 * ((size - 1 - y) * size + x));
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
}

export function drawAxes(plot) {
  const title = (label, attributes) => element("text", { "text-anchor": "middle", "font-weight": 600, ...attributes }, label);
  return [
    element("rect", { class: "axis", width: SIDE, height: SIDE }),
    ...plot.x.ticks.flatMap(({ at, text }) => {
      const [x] = toPlace(plot, [at, 0]);
      const anchor = x > SIDE - 12 ? "end" : "middle";
      return [element("path", { class: "axis", d: `M${x} ${SIDE}v6` }), element("text", { x, y: SIDE + 22, "text-anchor": anchor }, text)];
    }),
    ...plot.y.ticks.flatMap(({ at, text }) => {
      const [, y] = toPlace(plot, [0, at]);
      return [element("path", { class: "axis", d: `M0 ${y}h-6` }), element("text", { x: -9, y: y + 5, "text-anchor": "end" }, text)];
    }),
    title(plot.x.label, { x: SIDE / 2, y: SIDE + 43 }),
    title(plot.y.label, { transform: `translate(-51 ${SIDE / 2}) rotate(-90)` }),
  ];
}

export function drawGate(plot, gate) {
  const places = gate.outline.map((point) => toPlace(plot, point));
  const left = Math.min(Math.max(Math.min(...places.map(([x]) => x)) + 5, 5), SIDE - 140);
  const top = Math.max(Math.min(...places.map(([, y]) => y)) - 6, 18);
  return element("g", {},
    element("polygon", { class: "gate", points: places.join(" ") }),
    element("text", { class: "gate-name", x: left, y: top }, `${gate.name} ${percent(gate.share)}`));
}

export function drawHistogram(counts) {
  // A pile on an edge would flatten the rest.
  const tallest = Math.max(...counts.slice(2, -2), Math.max(...counts) / 10, 1);
  const steps = counts.map((count) => `V${36 - 36 * Math.min(count / tallest, 1)}h1`).join("");
  return element("svg", { viewBox: `0 0 ${counts.length} 36` }, element("path", { d: `M0 36${steps}V36z` }));
}

export function percent(share) {
  return `${(100 * share).toFixed(share && share < 0.01 ? 2 : 1)}%`;
}
