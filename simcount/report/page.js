// Paints the charts of simcount/plot/chart.py at the window's width, for the reader's choices.
// It knows marks and scales, and no statistic. Users' text is only ever set as text.
"use strict";

const FONT = 12, LINE = 14, GAP = 12, LEAST_WIDTH = 280, PRINTED_WIDTH = 700;
const MARKERS = {
  o: "M-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0",
  s: "M-3-3h6v6h-6z",
  "^": "M0-4 4 3h-8z",
  D: "M0-4.5 4.5 0 0 4.5-4.5 0z",
  v: "M0 4 4-3h-8z",
};
const ruler = document.createElement("canvas").getContext("2d");
ruler.font = `${FONT}px system-ui, sans-serif`;
const widthOf = (text) => ruler.measureText(text).width;
const greatest = (values) => values.reduce((a, b) => Math.max(a, b), -Infinity);
const least = (values) => values.reduce((a, b) => Math.min(a, b), Infinity);
const written = (value) => value.toLocaleString("en", { maximumSignificantDigits: 6 });
const isGuide = (layer) => layer.mark === "rule" || layer.mark === "diagonal";

function shape(parent, tag, attributes, text = "") {
  const node = document.createElementNS("http://www.w3.org/2000/svg", tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

function block(parent, className, text = "") {
  return parent.appendChild(Object.assign(document.createElement("div"), { className, textContent: text }));
}

function wrapped(text, width) {
  const lines = [""];
  for (const word of text.match(/-*[^\s-]+-*\s*|\S+\s*/g) ?? []) {
    for (const piece of widthOf(word.trim()) > width ? word : [word]) {
      if (lines.at(-1) && widthOf((lines.at(-1) + piece).trim()) > width) lines.push("");
      lines[lines.length - 1] += piece;
    }
  }
  return lines;
}

function writeLines(svg, lines, x, y, attributes) {
  const text = shape(svg, "text", attributes);
  lines.forEach((line, i) => shape(text, "tspan", { x, y: y + 4 + LINE * (i - (lines.length - 1) / 2) }, line));
}

// A place gives a position in each of some dimensions.
function places(chart, dims) {
  const extended = (so_far, dim) => so_far.flatMap((place) => chart.coordinates[dim].map((_, i) => ({ ...place, [dim]: i })));
  return dims.reduce(extended, [{}]);
}

const nameOf = (chart, place) => Object.entries(place).map(([dim, i]) => chart.coordinates[dim][i]).join(", ");

function pointsOf(chart, layer, fixed) {
  const given = ["x", "y", "reach", "base", "text"].filter((name) => layer[name]);
  const points = places(chart, isGuide(layer) ? [] : chart.along).map((along) => {
    const place = { ...fixed, ...along }, point = { name: nameOf(chart, along) };
    for (const name of given) {
      const { dims, values } = layer[name];
      point[name] = values[dims.reduce((index, dim) => index * chart.coordinates[dim].length + place[dim], 0)];
    }
    return point;
  });
  return points.filter((point) => point.x !== null && point.y !== null && point.text !== null);
}

function filledPanels(chart, choices) {
  const chosen = Object.fromEntries(chart.chosen.map((dim) => [dim, Math.max(chart.coordinates[dim].indexOf(choices[dim]), 0)]));
  const isShown = (model) => !choices.model || !model || model === choices.model;
  const panels = places(chart, chart.panels)
    .filter((place) => isShown(chart.coordinates.model?.[place.model]))
    .map((place) => ({
      place,
      drawn: chart.layers
        .filter((layer) => isShown(layer.model))
        .map((layer) => ({ layer, points: pointsOf(chart, layer, { ...chosen, ...place }) }))
        .filter(({ points }) => points.length),
    }));
  return [nameOf(chart, chosen), panels.filter(({ drawn }) => !drawn.every(({ layer }) => isGuide(layer)))];
}

const halfBar = (points) => 0.45 * (points.length > 1 ? points[1].x - points[0].x : 1);

function xValues({ layer, points }) {
  if (layer.mark === "rule") return [];
  const half = layer.mark === "bars" ? halfBar(points) : 0;
  return points.flatMap(({ x, y }) => [(x ?? y) - half, (x ?? y) + half]);
}

function yValues({ layer, points }) {
  return points.flatMap(({ y, reach, base }) => [y - (reach ?? 0), y + (reach ?? 0), layer.mark === "bars" ? base ?? 0 : y]);
}

function roundTicks(low, high, most) {
  const unit = 10 ** Math.floor(Math.log10((high - low) / most));
  const step = unit * [1, 2, 5, 10].find((times) => (high - low) / (unit * times) <= most);
  const first = Math.ceil(low / step), count = Math.floor(high / step) - first + 1;
  return Array.from({ length: count }, (_, i) => (first + i) * step + 0);
}

// The share of the way along an axis at which a value lies, and the axis's ticks.
function scaleOf(scale, values, most) {
  if (scale.names.length) {
    return { share: (value) => (value + 0.5) / scale.names.length, ticks: scale.names.map((name, i) => [i, name]) };
  }
  const warp = scale.log ? Math.log10 : (value) => value;
  let low = warp(least(values)), high = warp(greatest(values));
  const margin = 0.06 * (high - low > 1e-9 * Math.abs(high) ? high - low : Math.abs(high) || 1);
  [low, high] = [low - margin, high + margin];
  let ticks = roundTicks(low, high, most);
  if (scale.log) {
    const powers = Array.from({ length: Math.ceil(high - low) + 1 }, (_, i) => 10 ** (Math.floor(low) + i));
    ticks = powers.flatMap((power) => (high - low < 2.5 ? [power, 3 * power] : [power]));
    ticks = ticks.filter((tick) => low <= warp(tick) && warp(tick) <= high);
  }
  return { low, high, share: (value) => (warp(value) - low) / (high - low), ticks: ticks.map((tick) => [tick, written(tick)]) };
}

const strokeOf = (layer) => ({
  stroke: layer.colour,
  fill: "none",
  "stroke-width": isGuide(layer) || !layer.marker ? 1 : 1.6,
  "stroke-dasharray": layer.dashed ? "4 3" : "none",
});

function paintMarker(svg, layer, [x, y]) {
  const fill = layer.dashed ? "#fff" : layer.colour;
  return shape(svg, "path", { d: MARKERS[layer.marker], transform: `translate(${x} ${y})`, fill, stroke: layer.colour });
}

function paintLayer(svg, { layer, points }, { pixel, x, y, edges }) {
  const path = (ends, attributes) => shape(svg, "path", { d: `M${ends.join("L")}`, ...attributes });
  const box = (a, b, c, d) => path([pixel(a, b), pixel(c, b), pixel(c, d), pixel(a, d)], { fill: layer.colour });
  if (layer.mark === "rule") return path(edges(points[0].y), strokeOf(layer));
  if (layer.mark === "diagonal") {
    return path([Math.max(x.low, y.low), Math.min(x.high, y.high)].map((end) => pixel(end, end)), strokeOf(layer));
  }
  if (layer.mark === "line") path(points.map((point) => pixel(point.x, point.y)), strokeOf(layer));
  for (const point of points) {
    const { x, y, reach, base, text } = point, half = halfBar(points);
    let mark = layer.marker ? paintMarker(svg, layer, pixel(x, y)) : null;
    if (layer.mark === "bars") mark = box(x - half, base ?? 0, x + half, y);
    if (layer.mark === "tiles") {
      mark = box(x - 0.48, y - 0.48, x + 0.48, y + 0.48);
      writeLines(svg, [text.toFixed(Math.abs(text) < 9.95 ? 1 : 0)], ...pixel(x, y), { "text-anchor": "middle", class: "tile" });
    }
    if (reach) path([pixel(x, y - reach), pixel(x, y + reach)], { stroke: layer.marker ? layer.colour : "#000" });
    if (mark) {
      mark.dataset.value = text ?? y;
      shape(mark, "title", {}, `${[layer.label, point.name].filter(Boolean).join(", ")}: ${written(text ?? y)}`);
    }
  }
}

// Beside the panel, each level with its point unless another is in the way, and on a thread.
function namePoints(svg, named, pixel, left, [top, bottom], room) {
  const labels = named.map(({ layer, points: [point] }) => ({ layer, at: pixel(point.x, point.y), lines: wrapped(layer.label, room - 8) }));
  let free = top - LINE / 2, needed = LINE * labels.flatMap(({ lines }) => lines).length;
  for (const { layer, at, lines } of labels.sort((a, b) => a.at[1] - b.at[1])) {
    const height = LINE * lines.length, start = Math.max(free, Math.min(at[1] - height / 2, bottom - needed));
    svg.prepend(shape(svg, "path", { d: `M${at}L${left + 4} ${start + height / 2}`, stroke: "#ccc" }));
    writeLines(svg, lines, left + 7, start + height / 2, { fill: layer.colour });
    [free, needed] = [start + height, needed - height];
  }
}

function paintPanel(parent, chart, panel, onItsScale, width) {
  const x = scaleOf(chart.x, onItsScale.flatMap(({ drawn }) => drawn.flatMap(xValues)), Math.min(width / 55, 8));
  const y = scaleOf(chart.y, onItsScale.flatMap(({ drawn }) => drawn.flatMap(yValues)), 6);
  const [across, down] = chart.turned ? [y, x] : [x, y];
  const listed = (chart.turned ? chart.x : chart.y).names.length;
  const names = down.ticks.map(([, name]) => wrapped(name, 0.4 * width));
  const named = chart.named_points ? panel.drawn.filter(({ layer }) => !isGuide(layer)) : [];
  const left = 8 + Math.max(greatest(names.flat().map(widthOf)), 0), top = 8;
  const right = width - (named.length ? 96 : 14);
  const row = 4 + LINE * greatest(names.map((lines) => lines.length));
  const series = chart.turned ? panel.drawn.filter(({ layer }) => !isGuide(layer)).length : 1;
  const height = listed ? Math.max(listed * Math.max(row, 10 + 9 * series), 64) : Math.max(Math.min(0.5 * width, 210), 120, 30 * named.length);
  const bottom = top + height;
  const svg = shape(parent, "svg", { viewBox: `0 0 ${width} ${bottom + 22}`, role: "img", "aria-label": chart.title });
  const sideways = (value) => left + across.share(value) * (right - left);
  const upright = (value) => top + height * (listed ? down.share(value) : 1 - down.share(value));

  down.ticks.forEach(([value], i) => {
    shape(svg, "path", { d: `M${left} ${upright(value)}H${right}`, stroke: "#eee" });
    writeLines(svg, names[i], left - 5, upright(value), { "text-anchor": "end" });
  });
  const room = greatest(across.ticks.map(([, name]) => widthOf(name))) + 5;
  const stride = Math.ceil((room * across.ticks.length) / (right - left));
  for (const [value, name] of across.ticks.filter((_, i) => i % stride === 0)) {
    shape(svg, "path", { d: `M${sideways(value)} ${bottom}v4`, stroke: "#888" });
    const middle = Math.min(sideways(value), width - widthOf(name) / 2 - 1);
    writeLines(svg, [name], middle, bottom + 12, { "text-anchor": "middle" });
  }
  shape(svg, "path", { d: `M${left} ${top}V${bottom}H${right}`, stroke: "#888", fill: "none" });

  const pixel = (a, b) => (chart.turned ? [sideways(b), upright(a)] : [sideways(a), upright(b)]);
  const edges = (at) => (chart.turned ? [[sideways(at), top], [sideways(at), bottom]] : [[left, upright(at)], [right, upright(at)]]);
  for (const one of panel.drawn) paintLayer(svg, one, { pixel, x, y, edges });
  namePoints(svg, named, pixel, right, [top, bottom], width - right);
}

function paintLegend(parent, chart, panels) {
  const drawn = new Set(panels.flatMap((panel) => panel.drawn.map(({ layer }) => layer)));
  const keyed = chart.layers.filter((layer) => drawn.has(layer) && layer.label && (isGuide(layer) || !chart.named_points));
  const legend = block(parent, "legend");
  for (const layer of new Map(keyed.map((layer) => [layer.label, layer])).values()) {
    const entry = block(legend, ""), svg = shape(entry, "svg", { viewBox: "0 0 24 12" });
    if (layer.mark === "bars" || layer.mark === "tiles") shape(svg, "path", { d: "M4 0h16v12H4z", fill: layer.colour });
    else if (layer.mark !== "points") shape(svg, "path", { d: "M0 6h24", ...strokeOf(layer) });
    if (layer.marker) paintMarker(svg, layer, [12, 6]);
    entry.append(layer.label);
  }
}

function paintChart(target, chart, choices, width) {
  const [where, panels] = filledPanels(chart, choices);
  const [across, down] = chart.turned ? [chart.y, chart.x] : [chart.x, chart.y];
  target.replaceChildren();
  block(block(target, "heading", chart.title), "where", where);
  if (!panels.length) return block(target, "note", "There are no values for this choice.");
  paintLegend(target, chart, panels);
  block(target, "axis", down.label);
  // In-sample stays beside held out, however narrow the window.
  const narrowest = chart.panels.at(-1) === "sample" ? 130 : down.names.length || chart.named_points ? 320 : 240;
  const columns = Math.max(Math.min(chart.columns, panels.length, Math.floor(width / narrowest)), 1);
  const grid = block(target, "panels");
  grid.style.setProperty("--columns", columns);
  for (const panel of panels) {
    const onItsScale = panels.filter(({ place }) => chart.own_scale.every((dim) => place[dim] === panel.place[dim]));
    const frame = block(grid, "panel");
    block(frame, "name", nameOf(chart, panel.place));
    paintPanel(frame, chart, panel, onItsScale, (width - GAP * (columns - 1)) / columns);
    block(frame, "axis across", across.label);
  }
}

async function start() {
  const bytes = Uint8Array.from(atob(document.getElementById("charts").textContent), (letter) => letter.charCodeAt(0));
  const charts = await new Response(new Blob([bytes]).stream().pipeThrough(new DecompressionStream("gzip"))).json();
  const form = document.getElementById("choices"), targets = [...document.querySelectorAll("[data-chart]")];
  let painted = 0;
  const paintAll = (width) => {
    const choices = Object.fromEntries([...form.querySelectorAll("select")].map((menu) => [menu.name, menu.value]));
    for (const target of targets) paintChart(target, charts[target.dataset.chart], choices, width);
    painted = width;
  };
  const widthNow = () => Math.max(document.querySelector("main").clientWidth, LEAST_WIDTH);
  form.hidden = !form.querySelector("select");
  form.addEventListener("change", () => paintAll(widthNow()));
  addEventListener("resize", () => painted === widthNow() || paintAll(widthNow()));
  addEventListener("afterprint", () => paintAll(widthNow()));
  addEventListener("beforeprint", () => paintAll(PRINTED_WIDTH));
  paintAll(widthNow());
  document.body.dataset.painted = "";
}

addEventListener("beforeprint", () => document.querySelectorAll("details").forEach((part) => (part.open = true)));
start();
