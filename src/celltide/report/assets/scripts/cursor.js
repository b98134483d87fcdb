// A chart's values at one x, for a mouse, a finger or the arrow keys.

function describePoint(tip, chart, x) {
  const { format, prefix = "" } = chart;
  tip.replaceChildren();
  add(tip, "b", {}, chart.nameAt(x));
  for (const series of chart.series) {
    const i = series.x.indexOf(x);
    if (series.style === "guide" || !isKnown(series.y[i])) continue;
    const low = series.low ? `${format(series.low[i])} to ` : "";
    addKey(tip, keyOf(series), `${series.name}: ${prefix}${low}${format(series.y[i])}`);
  }
  for (const shade of chart.shades ?? []) {
    if (shade.from <= x && x < shade.to) addKey(tip, shade, shade.description);
  }
}

function addCursor(box, svg, frame, chart) {
  const measured = chart.series.filter(({ style }) => style !== "guide");
  const stops = [...new Set(measured.flatMap(({ x }) => x))].sort((a, b) => a - b);
  const tip = add(box, "div", { class: "tip", role: "status", hidden: "" });
  const line = add(svg, "line", { y1: frame.top, y2: frame.bottom, stroke: "none" });
  let current = 0;

  function moveTo(stop) {
    current = Math.min(Math.max(stop, 0), stops.length - 1);
    const x = frame.x(stops[current]);
    setAttributes(line, { x1: x, x2: x, stroke: paint("rival") });
    describePoint(tip, chart, stops[current]);
    showTip(tip, x);
  }

  function hide() {
    tip.hidden = true;
    line.setAttribute("stroke", "none");
  }

  function follow(event) {
    const { x } = pointerIn(svg, event);
    moveTo(nearest([...stops.keys()], (stop) => Math.abs(frame.x(stops[stop]) - x)));
  }

  svg.setAttribute("tabindex", 0);
  svg.addEventListener("pointermove", follow);
  svg.addEventListener("pointerdown", follow);
  svg.addEventListener("focus", () => moveTo(current));
  svg.addEventListener("blur", hide);
  // A finger leaves as soon as it lifts, before its values could be read.
  svg.addEventListener("pointerleave", (event) => event.pointerType === "mouse" && hide());
  svg.addEventListener("keydown", (event) => {
    const targets = { ArrowLeft: current - 1, ArrowRight: current + 1, Home: 0, End: Infinity };
    if (event.key === "Escape") hide();
    if (!(event.key in targets)) return;
    event.preventDefault();
    moveTo(targets[event.key]);
  });
}
