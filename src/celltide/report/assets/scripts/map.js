// The cells by longitude and latitude, coloured by the most urgent thing known of each.

const MAP_HEIGHT = 190;
const MAP_MARGIN = 10;

/** Each cell that has a place, with its `x` and `y` in a picture `width` wide. */
function placeCells(width) {
  const degrees = floats(data.cells.places);
  const cells = [...names.keys()]
    .map((cell) => ({ cell, lon: degrees[2 * cell], lat: degrees[2 * cell + 1] }))
    .filter(({ lon, lat }) => isKnown(lon + lat));
  const extent = (key) => [
    cells.reduce((least, each) => Math.min(least, each[key]), Infinity),
    cells.reduce((most, each) => Math.max(most, each[key]), -Infinity),
  ];
  const [west, east] = extent("lon");
  const [south, north] = extent("lat");
  // A degree of longitude shortens towards the poles. Beyond 90, the places are not degrees.
  const areDegrees = south >= -90 && north <= 90;
  const squeeze = areDegrees ? Math.cos((((south + north) / 2) * Math.PI) / 180) : 1;
  const degreesPerPixel = Math.max(
    ((east - west) * squeeze) / (width - 2 * MAP_MARGIN),
    (north - south) / (MAP_HEIGHT - 2 * MAP_MARGIN),
    1e-12,
  );
  return cells.map(({ cell, lon, lat }) => ({
    cell,
    x: width / 2 + ((lon - (west + east) / 2) * squeeze) / degreesPerPixel,
    y: MAP_HEIGHT / 2 - (lat - (south + north) / 2) / degreesPerPixel,
  }));
}

function drawMap(box) {
  box.replaceChildren();
  const kinds = facts.filter((fact) => fact.on_map);
  const kindOf = (cell) => firstFact(kinds, cell) ?? { on_map: "Other", colour: "rival" };
  const dots = placeCells(box.clientWidth);
  const legend = add(box, "div", { class: "legend" });
  const present = new Map(dots.map(({ cell }) => [kindOf(cell).on_map, kindOf(cell)]));
  for (const [name, kind] of present) addKey(legend, kind, name);
  const svg = addPicture(box, box.clientWidth, MAP_HEIGHT, "Map of the cells");
  if (!dots.length) return;

  const radius = Math.min(Math.max(45 / Math.sqrt(dots.length), 1), 4);
  // The most urgent cells come first, and are drawn last so that they lie on top.
  for (const { cell, x, y } of [...dots].reverse()) {
    add(svg, "circle", { cx: x, cy: y, r: radius, fill: paint(kindOf(cell).colour) });
  }

  const tip = add(box, "div", { class: "tip", hidden: "" });
  function dotAt(event) {
    const pointer = pointerIn(svg, event);
    return nearest(dots, ({ x, y }) => Math.hypot(x - pointer.x, y - pointer.y));
  }
  svg.addEventListener("pointermove", (event) => {
    const { cell, x } = dotAt(event);
    tip.replaceChildren();
    add(tip, "b", {}, names[cell]);
    addKey(tip, kindOf(cell), kindOf(cell).on_map);
    showTip(tip, x);
  });
  svg.addEventListener("pointerleave", () => (tip.hidden = true));
  svg.addEventListener("click", (event) => {
    choose(names[dotAt(event).cell]);
    scrollToCell();
  });
}
