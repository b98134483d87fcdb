"use strict";
// Charts in SVG. Text only ever goes in through textContent, so names stay text.

function add(parent, tag, attributes = {}, text = "") {
  const drawn = tag === "svg" || parent instanceof SVGElement;
  const node = drawn
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) node.setAttribute(name, value);
  node.textContent = text;
  return parent.appendChild(node);
}

const known = Number.isFinite;
const paint = (colour) => `var(--${colour})`;
const plain = new Intl.NumberFormat("en", { maximumSignificantDigits: 3 });
const compact = new Intl.NumberFormat("en", { maximumSignificantDigits: 3, notation: "compact" });
const percent = (share) => `${+(100 * share).toFixed(1)}%`;

function amount(value) {
  const size = Math.abs(value);
  if (size && (size < 1e-4 || size >= 1e15)) return value.toExponential(1);
  return (size < 1e4 ? plain : compact).format(value);
}

// Round values that span low to high.
function roundTicks(low, high, count, smallest = 0) {
  const rough = Math.max((high - low) / count, smallest) || Math.abs(high) / count || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
}

function swatch(parent, { colour, opacity = 1 }, text) {
  const entry = add(parent, parent.className === "tip" ? "div" : "span");
  add(entry, "i", { style: `background:${paint(colour)};opacity:${opacity}` });
  entry.append(text);
}

// Runs of indices at which `values` has no gap.
function unbroken(values) {
  const runs = [];
  values.forEach((value, i) => {
    if (!known(value)) return;
    if (known(values[i - 1])) runs.at(-1).push(i);
    else runs.push([i]);
  });
  return runs;
}

// A series has x and y, and is a line unless it has `low` (a band) or `width` (bars).
function drawSeries(svg, s, X, Y) {
  const colour = paint(s.colour);
  for (const run of unbroken(s.y)) {
    const trace = (values) => run.map((i) => `${X(s.x[i]).toFixed(1)},${Y(values[i]).toFixed(1)}`);
    if (s.width) {
      for (const i of run) {
        const x = X(s.x[i] - s.width / 2), y = Y(s.y[i]);
        const box = { x, y, width: X(s.x[i] + s.width / 2) - x, height: Y(0) - y };
        add(svg, "rect", { ...box, fill: colour });
      }
    } else if (s.low) {
      const points = [...trace(s.y), ...trace(s.low).reverse()].join(" ");
      const edge = { stroke: colour, "stroke-width": run.length > 1 ? 0 : 8 };
      add(svg, "polygon", { points, fill: colour, opacity: s.opacity, ...edge });
    } else {
      const stroke = { stroke: colour, "stroke-width": s.thick ?? 2, "stroke-linejoin": "round" };
      const dashes = { "stroke-dasharray": s.dashed ? "5 4" : "none" };
      add(svg, "polyline", { points: trace(s.y).join(" "), fill: "none", ...stroke, ...dashes });
      if (!s.dots && run.length > 1) continue;
      for (const i of run) add(svg, "circle", { cx: X(s.x[i]), cy: Y(s.y[i]), r: 3, fill: colour });
    }
  }
}

function showValues(box, svg, spec, X, frame) {
  const { series, from, to, format = amount } = spec;
  const tip = add(box, "div", { class: "tip", hidden: "" });
  const cursor = add(svg, "line", { y1: frame.top, y2: frame.bottom, stroke: "none" });
  const nearest = (xs, x) => xs.reduce((b, v, i) => (Math.abs(v - x) < Math.abs(xs[b] - x) ? i : b), 0);
  const shown = series.filter((s) => s.name && !s.guide);
  const all = shown.flatMap((s) => s.x);
  svg.onpointermove = (event) => {
    const pixel = event.clientX - svg.getBoundingClientRect().left;
    const x = all[nearest(all, from + ((pixel - frame.left) / (frame.right - frame.left)) * (to - from))];
    tip.replaceChildren();
    add(tip, "b", {}, spec.at(x));
    for (const s of shown) {
      const i = nearest(s.x, x);
      if (Math.abs(s.x[i] - x) > (spec.reach ?? 0) || !known(s.y[i])) continue;
      swatch(tip, s, `${s.name}: ${s.low ? `${format(s.low[i])} to ` : ""}${format(s.y[i])}`);
    }
    for (const name of ["x1", "x2"]) cursor.setAttribute(name, X(x));
    cursor.setAttribute("stroke", paint("rival"));
    tip.hidden = false;
    const left = X(x) + 12 + tip.offsetWidth < frame.right ? X(x) + 12 : X(x) - 12 - tip.offsetWidth;
    tip.style.left = `${Math.max(left, 0)}px`;
  };
  svg.onpointerleave = () => {
    tip.hidden = true;
    cursor.setAttribute("stroke", "none");
  };
}

// `spec` has series, the x range (from, to), ticks(count) and at(x), which names an x.
// `shades` are spans of x behind the series, and `marks` are labelled vertical lines.
function chart(box, spec) {
  const { series, from, to, shades = [], marks = [], format = amount, height = 200 } = spec;
  box.replaceChildren();
  const legend = add(box, "div", { class: "legend" });
  const named = new Map([...series, ...shades].filter((s) => s.name).map((s) => [s.name, s]));
  for (const [name, s] of named) swatch(legend, s, name);
  const width = box.clientWidth;
  const label = box.parentNode.querySelector("h3").textContent;
  const svg = add(box, "svg", { width, height, viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label });
  const frame = { left: 46, right: width - 16, top: 12, bottom: height - 22 };
  const values = series.flatMap((s) => [...s.y, ...(s.low ?? [])]).filter(known);
  const base = spec.base ?? 0;
  const levels = roundTicks(Math.min(base, ...values), Math.max(base, ...values), height / 45, spec.smallest);
  const X = (x) => frame.left + ((x - from) / (to - from)) * (frame.right - frame.left);
  const Y = (y) => frame.bottom - ((y - levels[0]) / (levels.at(-1) - levels[0])) * (frame.bottom - frame.top);

  for (const s of shades) {
    const area = { x: X(s.from), y: frame.top, width: X(s.to) - X(s.from), height: frame.bottom - frame.top };
    add(svg, "rect", { ...area, fill: paint(s.colour), opacity: s.opacity, class: "shade" });
  }
  for (const level of levels) {
    add(svg, "line", { x1: frame.left, x2: frame.right, y1: Y(level), y2: Y(level), stroke: paint("rule") });
    add(svg, "text", { x: frame.left - 7, y: Y(level) + 4, "text-anchor": "end" }, format(level));
  }
  for (const [x, text] of spec.ticks(Math.max((frame.right - frame.left) / 75, 2))) {
    if (x < from || x > to) continue;
    add(svg, "line", { x1: X(x), x2: X(x), y1: frame.bottom, y2: frame.bottom + 4, stroke: paint("rival") });
    const anchor = X(x) > width - 3 * text.length ? "end" : "middle";
    add(svg, "text", { x: X(x), y: height - 5, "text-anchor": anchor }, text);
  }
  for (const { x, text, room } of marks) {
    add(svg, "line", { x1: X(x), x2: X(x), y1: 0, y2: frame.bottom, stroke: paint("rival") });
    if (X(x + room) - X(x) > 50) add(svg, "text", { x: X(x) + 5, y: 9 }, text);
  }
  for (const s of series) drawSeries(svg, s, X, Y);
  showValues(box, svg, spec, X, frame);
}
