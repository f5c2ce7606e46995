// A gate being drawn is a few handles in the plotting area. Each shape says how they become a gate, and back.
import { SIDE, toPlace, toValues } from "./drawing.js";

export const minus = (a, b) => [a[0] - b[0], a[1] - b[1]];

// A side that reaches the plot's edge stays open, because the events beyond it are piled up there.
function boundsOf(plot, [one, other]) {
  const [left, right] = [one[0], other[0]].sort((a, b) => a - b);
  const [top, bottom] = [one[1], other[1]].sort((a, b) => a - b);
  const [low, high] = [toValues(plot, [left, bottom]), toValues(plot, [right, top])];
  return [
    [left <= 0 ? null : low[0], right >= SIDE ? null : high[0]],
    [bottom >= SIDE ? null : low[1], top <= 0 ? null : high[1]],
  ];
}

function cornersOf(plot, [across, up = [null, null]]) {
  const corners = [0, 1].map((side) => [across[side] ?? plot.x.limits[side], up[side] ?? plot.y.limits[side]]);
  return corners.map((corner) => toPlace(plot, corner).map((at) => Math.min(Math.max(at, 0), SIDE)));
}

export const SHAPES = {
  range: {
    hint: "Drag across the plot.",
    dragged: (from, to) => [[from[0], SIDE / 2], [to[0], SIDE / 2]],
    outline: ([[left], [right]]) => [[left, -2], [right, -2], [right, SIDE + 2], [left, SIDE + 2]],
    toGate: (plot, handles) => ({ type: "rectangle", bounds: boundsOf(plot, handles).slice(0, 1) }),
    toHandles: (plot, gate) => cornersOf(plot, gate.bounds).map(([x]) => [x, SIDE / 2]),
  },
  rectangle: {
    hint: "Drag from one corner to the other.",
    dragged: (from, to) => [from, to],
    outline: ([one, other]) => [one, [other[0], one[1]], other, [one[0], other[1]]],
    toGate: (plot, handles) => ({ type: "rectangle", bounds: boundsOf(plot, handles) }),
    toHandles: (plot, gate) => cornersOf(plot, gate.bounds),
  },
  polygon: {
    hint: "Click each corner, then the first one again.",
    outline: (handles) => handles,
    toGate: (plot, handles) => ({ type: "polygon", vertices: handles.map((handle) => toValues(plot, handle)) }),
    toHandles: (plot, gate) => gate.vertices.map((vertex) => toPlace(plot, vertex)),
  },
  // The handles are three ends of two conjugate diameters, the first and last opposite each other.
  ellipse: {
    hint: "Drag over the population. The handles then stretch and turn the ellipse.",
    dragged: (from, to) => [[from[0], (from[1] + to[1]) / 2], [(from[0] + to[0]) / 2, from[1]], [to[0], (from[1] + to[1]) / 2]],
    radii([first, side, last]) {
      const centre = [(first[0] + last[0]) / 2, (first[1] + last[1]) / 2];
      return [centre, minus(last, centre), minus(side, centre)];
    },
    outline(handles) {
      const [centre, u, v] = this.radii(handles);
      const angles = Array.from({ length: 64 }, (_, step) => (step * Math.PI) / 32);
      return angles.map((angle) => centre.map((at, i) => at + u[i] * Math.cos(angle) + v[i] * Math.sin(angle)));
    },
    toGate(plot, handles) {
      const [centre, u, v] = this.radii(handles.map((handle) => toValues(plot, handle)));
      return { type: "ellipse", centre, covariance: [0, 1].map((i) => [0, 1].map((j) => u[i] * u[j] + v[i] * v[j])) };
    },
    toHandles(plot, { centre: [x, y], covariance, distance_square: size }) {
      const across = Math.sqrt(size * covariance[0][0]);
      const slant = (size * covariance[0][1]) / across;
      const up = Math.sqrt(size * covariance[1][1] - slant ** 2);
      return [[x - across, y - slant], [x, y + up], [x + across, y + slant]].map((point) => toPlace(plot, point));
    },
  },
};

export const shapeOf = (gate) => (gate.axes.length === 1 ? "range" : gate.type);
