// Lines, bands and bars on two axes, in SVG.

const BAND_OPACITY = 0.22;
const SHADE_OPACITY = 0.16;

/** The runs of indices at which `values` has no gap. */
function unbrokenRuns(values) {
  const runs = [];
  values.forEach((value, i) => {
    if (!isKnown(value)) return;
    if (isKnown(values[i - 1])) runs.at(-1).push(i);
    else runs.push([i]);
  });
  return runs;
}

/** The plotting area in pixels, with `x` and `y` to place values in it. */
function makeFrame(chart, width) {
  const { series, from, to, height, base = 0, smallestStep = 0 } = chart;
  const values = series.flatMap(({ y, low }) => [...y, ...(low ?? [])]).filter(isKnown);
  const lowest = Math.min(base, ...values);
  const highest = Math.max(base, ...values);
  const levels = roundLevels(lowest, highest, height / 45, smallestStep);
  const longestLevel = Math.max(...levels.map((level) => chart.format(level).length));
  const left = Math.max(14 + 6.5 * longestLevel, 36);
  const right = width - 16;
  const top = 12;
  const bottom = height - 22;
  const x = (value) => left + ((value - from) / (to - from)) * (right - left);
  const y = (value) => bottom - ((value - levels[0]) / (levels.at(-1) - levels[0])) * (bottom - top);
  return { width, left, right, top, bottom, levels, x, y };
}

function pointsOf(frame, xs, ys, run) {
  return run.map((i) => `${frame.x(xs[i]).toFixed(1)},${frame.y(ys[i]).toFixed(1)}`);
}

function drawLine(svg, frame, series, run) {
  const colour = paint(series.colour);
  const isGuide = series.style === "guide";
  add(svg, "polyline", {
    points: pointsOf(frame, series.x, series.y, run).join(" "),
    fill: "none",
    stroke: colour,
    "stroke-width": isGuide ? 1.2 : (series.thickness ?? 2),
    "stroke-linejoin": "round",
    "stroke-dasharray": isGuide ? "5 4" : "none",
  });
  if (series.style !== "dots" && run.length > 1) return;
  for (const i of run) {
    add(svg, "circle", { cx: frame.x(series.x[i]), cy: frame.y(series.y[i]), r: 3, fill: colour });
  }
}

function drawBand(svg, frame, series, run) {
  const upper = pointsOf(frame, series.x, series.y, run);
  const lower = pointsOf(frame, series.x, series.low, run).reverse();
  add(svg, "polygon", {
    points: [...upper, ...lower].join(" "),
    fill: paint(series.colour),
    opacity: BAND_OPACITY,
    stroke: paint(series.colour),
    "stroke-width": run.length > 1 ? 0 : 8, // a band of one point has no area
  });
}

function drawBars(svg, frame, series, run) {
  for (const i of run) {
    const left = frame.x(series.x[i] + series.barOffset);
    const right = frame.x(series.x[i] + series.barOffset + series.barWidth);
    const top = frame.y(Math.max(series.y[i], 0));
    const height = frame.y(Math.min(series.y[i], 0)) - top;
    add(svg, "rect", { x: left, y: top, width: right - left, height, fill: paint(series.colour) });
  }
}

/** `Style` in cards.py. */
const STYLES = { line: drawLine, dots: drawLine, guide: drawLine, band: drawBand, bars: drawBars };

function drawAxes(svg, frame, chart) {
  const { left, right, bottom } = frame;
  for (const level of frame.levels) {
    const y = frame.y(level);
    add(svg, "line", { x1: left, x2: right, y1: y, y2: y, stroke: paint("rule") });
    add(svg, "text", { x: left - 7, y: y + 4, "text-anchor": "end" }, chart.format(level));
  }
  for (const [value, text] of chart.ticks(Math.max((right - left) / 80, 2))) {
    const x = frame.x(value);
    const overhang = Math.max(x + 3 * text.length - frame.width, 0);
    add(svg, "line", { x1: x, x2: x, y1: bottom, y2: bottom + 4, stroke: paint("rival") });
    add(svg, "text", { x: x - overhang, y: bottom + 17, "text-anchor": "middle" }, text);
  }
}

function drawShade(svg, frame, { from, to, colour }) {
  const left = Math.max(frame.x(from), frame.left);
  const right = Math.min(frame.x(to), frame.right);
  if (right <= left) return;
  const area = { x: left, y: frame.top, width: right - left, height: frame.bottom - frame.top };
  add(svg, "rect", { ...area, fill: paint(colour), opacity: SHADE_OPACITY, class: "shade" });
}

function drawMark(svg, frame, { from, to, name }) {
  const x = frame.x(from);
  add(svg, "line", { x1: x, x2: x, y1: 0, y2: frame.bottom, stroke: paint("rival") });
  if (frame.x(to) - x > 50) add(svg, "text", { x: x + 5, y: 9 }, name);
}

function keyOf(series) {
  return { colour: series.colour, opacity: series.style === "band" ? BAND_OPACITY : 1 };
}

function drawLegend(box, { series, shades = [] }) {
  const keys = new Map();
  for (const each of series) keys.set(each.name, keyOf(each));
  for (const { name, colour } of shades) keys.set(name, { colour, opacity: SHADE_OPACITY });
  const legend = add(box, "div", { class: "legend" });
  for (const [name, key] of keys) addKey(legend, key, name);
}

/**
 * Fill `box` with a chart, which has:
 *   title, height, from, to   its name, its height in pixels, and the range of x
 *   series                    each with name, colour, style, x, y, and `low` for a band
 *   ticks(count), nameAt(x)   about `count` [x, text] for the axis, and the name of one x
 *   format(y), prefix         a value as text, and a word to put before it in the tooltip
 *   base, smallestStep        optional: a y that is always in view, and the least step of the axis
 *   shades, marks             optional: named spans of x, to tint or to head with a line
 */
function drawChart(box, chart) {
  box.replaceChildren();
  drawLegend(box, chart);
  const frame = makeFrame(chart, box.clientWidth);
  const svg = addPicture(box, frame.width, chart.height, chart.title);
  for (const shade of chart.shades ?? []) drawShade(svg, frame, shade);
  drawAxes(svg, frame, chart);
  for (const mark of chart.marks ?? []) drawMark(svg, frame, mark);
  for (const series of chart.series) {
    for (const run of unbrokenRuns(series.y)) STYLES[series.style](svg, frame, series, run);
  }
  addCursor(box, svg, frame, chart);
}

/** Draw a `Chart` of cards.py. */
function drawCard(box, card) {
  const x = card.x ?? [...card.labels.keys()];
  const spacing = x.length > 1 ? (x.at(-1) - x[0]) / (x.length - 1) : 1;
  const bars = card.series.filter(({ style }) => style === "bars");
  const barWidth = (0.8 * spacing) / bars.length;
  const series = card.series.map((each) => {
    const barOffset = bars.indexOf(each) * barWidth - 0.4 * spacing;
    return { ...each, x, barWidth, barOffset };
  });

  function ticks(count) {
    const longest = Math.max(...card.labels.map((label) => label.length), 9);
    const needed = ((x.length / count) * longest) / 9; // `count` allows for nine characters
    const every = [1, 2, 3, 4, 6, 12].find((n) => n >= needed) ?? 12 * Math.ceil(needed / 12);
    return x.map((value, i) => [value, card.labels[i]]).filter((_, i) => i % every === 0);
  }

  drawChart(box, {
    title: card.title,
    height: 190,
    from: x[0] - spacing / 2,
    to: x.at(-1) + spacing / 2,
    series,
    ticks,
    nameAt: (value) => card.point.replace("{}", card.labels[x.indexOf(value)]),
    format: UNITS[card.unit],
    base: card.base,
    smallestStep: card.smallest_step,
  });
}
