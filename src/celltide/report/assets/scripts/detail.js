// The chosen cell: its facts, and its history and forecasts in one of its views.

/** A limit is drawn unless it lies so far above the load that it would flatten it. */
const FARTHEST_LIMIT = 2.5;

function seriesOf(view, cell, from, to) {
  const { history, fans } = view.tracksOf(cell);
  const series = fans.flatMap(({ x, low, middle, high }) => [
    { name: view.band_name, colour: "good", style: "band", x, low, y: high },
    { name: view.middle_name, colour: "good", style: "line", x, y: middle },
  ]);
  series.push({ name: view.history_name, colour: "ink", style: "line", thickness: 1.4, ...history });

  const highest = Math.max(...series.flatMap(({ y }) => y).filter(isKnown));
  for (const fact of view.facts) {
    const level = fact.of(cell);
    if (!fact.line || !isKnown(level)) continue;
    const y = level <= FARTHEST_LIMIT * highest ? [level, level] : [];
    const name = fact.fill(fact.line, cell);
    series.push({ name, colour: fact.colour, style: "guide", x: [from, to], y });
  }
  return series;
}

function drawFan(box, view, cell) {
  const from = view.history.start;
  const to = Math.max(view.history.end, ...view.fans.map(({ end }) => end));
  drawChart(box, {
    title: `${names[cell]}: ${view.label}`,
    height: 255,
    from,
    to,
    series: seriesOf(view, cell, from, to),
    shades: view.shadesOf(cell).filter((shade) => shade.to > from),
    marks: view.fans.map(({ name, start, end }) => ({ name, from: start, to: end })),
    ticks: (count) => view.clock.ticks(from, to, count),
    nameAt: (x) => view.clock.name(Math.round(x - view.stride / 2)),
    format: amount,
    prefix: view.scale ? "about " : "",
  });
}

function showFacts(view, cell) {
  const sentences = (key, among) => {
    const known = among.filter((fact) => fact[key] && isKnown(fact.of(cell)));
    return [...new Set(known.map((fact) => fact.fill(fact[key], cell)))];
  };
  const shades = view.shadesOf(cell);
  const latest = shades.filter(({ to }) => to > view.described_from);
  const descriptions = latest.map(({ description }) => description);
  for (const text of sentences("warning", facts)) add(byId("warnings"), "p", { class: "note" }, text);
  byId("facts").textContent = [...descriptions, ...sentences("sentence", view.facts)].join(" · ");
  byId("precision").textContent = view.remark;
}

function showViewButtons(view, cell) {
  const own = views.filter(({ rows }) => rows.has(cell));
  if (own.length < 2) return;
  for (const each of own) {
    const attributes = { type: "button", "aria-pressed": each === view };
    const button = add(byId("views"), "button", attributes, each.label);
    button.onclick = () => {
      choose(names[cell], each.label);
      byId("views").querySelector("[aria-pressed=true]").focus();
    };
  }
}

/** Show the cell called `name`, in the view called `label` if it has that one. */
function showDetail(name, label) {
  for (const id of ["warnings", "facts", "views", "fan", "precision"]) byId(id).replaceChildren();
  byId("name").textContent = name;
  const cell = cellsByName.get(name);
  if (cell === undefined) {
    const absent = `This report has no chart of a ${data.cells.noun} with that name.`;
    add(byId("warnings"), "p", { class: "note" }, absent);
    return;
  }
  const own = views.filter(({ rows }) => rows.has(cell));
  const view = own.find((each) => each.label === label) ?? own[0];
  showFacts(view, cell);
  showViewButtons(view, cell);
  drawFan(byId("fan"), view, cell);
}
