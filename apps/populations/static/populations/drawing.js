// Drawing cells and shares. Nothing here knows of the server or of what is selected.
import { element } from "../flow/gating/drawing.js";

export const GREY = [205, 208, 213];
const VIRIDIS = [[68, 1, 84], [59, 82, 139], [33, 145, 140], [94, 201, 98], [253, 231, 37]];
const MARGIN = 0.02;

export const css = (colour) => `rgb(${colour.join(" ")})`;
export const percent = (share) => `${(100 * share).toFixed(share < 0.00095 ? 3 : share < 0.1 ? 2 : 1)}%`;

export function shade(level) {
  const at = Math.min(Math.max(level, 0), 0.999) * (VIRIDIS.length - 1);
  const [from, to] = VIRIDIS.slice(Math.floor(at));
  return from.map((part, i) => Math.round(part + (at % 1) * (to[i] - part)));
}

export const SHADES = Array.from({ length: 256 }, (_, step) => shade(step / 255));

// Where values lie across a plot, from 0 to 1. Those beyond the limits pile up on its edge.
export function across(values, [low, high]) {
  return new Float32Array(values).map((value) => MARGIN + (1 - 2 * MARGIN) * Math.min(Math.max((value - low) / (high - low), 0), 1));
}

// Each layer is { cells, colourOf }, and covers those before it.
export function scatter(x, y, layers, side) {
  const canvas = element("canvas", { width: side, height: side });
  const image = new ImageData(side, side);
  const pixels = new Uint32Array(image.data.buffer);
  for (const { cells, colourOf } of layers) {
    const size = Math.max(Math.round(side / (cells.length > 20000 ? 480 : cells.length > 1500 ? 250 : 150)), 1);
    for (const cell of cells) {
      const colour = colourOf(cell);
      const pixel = colour[0] | (colour[1] << 8) | (colour[2] << 16) | (255 << 24);
      const corner = Math.floor((1 - y[cell]) * (side - size)) * side + Math.floor(x[cell] * (side - size));
      for (let down = 0; down < size; down++) {
        for (let right = 0; right < size; right++) pixels[corner + down * side + right] = pixel;
      }
    }
  }
  canvas.getContext("2d").putImageData(image, 0, 0);
  return canvas;
}

// The axes of a two-marker plot, around an area of 200 units square.
export function axes(x, y) {
  const places = (channel) => across(channel.ticks.map((tick) => tick.at), channel.limits).map((share) => 200 * share);
  const [lefts, heights] = [places(x), places(y)];
  return element("svg", { viewBox: "-36 -4 244 224", role: "img", "aria-label": `${y.label} against ${x.label}` },
    element("rect", { class: "axis", width: 200, height: 200 }),
    ...x.ticks.flatMap(({ text }, i) => [
      element("path", { class: "axis", d: `M${lefts[i]} 200v4` }),
      element("text", { x: lefts[i], y: 215, "text-anchor": "middle" }, text),
    ]),
    ...y.ticks.flatMap(({ text }, i) => [
      element("path", { class: "axis", d: `M0 ${200 - heights[i]}h-4` }),
      element("text", { x: -6, y: 203 - heights[i], "text-anchor": "end" }, text),
    ]));
}

// Each bar is { name, share, colour }.
export function bars(all) {
  const greatest = Math.max(...all.map((bar) => bar.share), 1e-4);
  const isNamed = all.length <= 48;
  return element("div", { class: `explorer-bars${isNamed ? " named" : ""}` },
    element("div", { class: "explorer-scale" }, element("span", {}, percent(greatest)), element("span", {}, "0")),
    ...all.map(({ name, share, colour }) => {
      const fill = element("i");
      Object.assign(fill.style, { height: `${(100 * share) / greatest}%`, background: css(colour) });
      return element("div", { title: `${name}: ${percent(share)}` }, fill, isNamed ? element("span", {}, name) : "");
    }));
}

export function swatch(colour) {
  const made = element("i", { class: "explorer-swatch" });
  made.style.background = css(colour);
  return made;
}

export function colourScale(channel) {
  const bar = element("div", { class: "explorer-gradient" });
  bar.style.background = `linear-gradient(to right, ${VIRIDIS.map(css).join(", ")})`;
  const [low, high] = channel.limits;
  for (const { at, text } of channel.ticks) {
    const tick = bar.appendChild(element("span", {}, text));
    tick.style.left = `${(100 * (at - low)) / (high - low)}%`;
  }
  return bar;
}
