
// The search for a cell, its fan, and the map. The packing is in fans.py.

const { names, fans, stride, points, depth, first } = data.cells;

function unpack(text, Kind) {
  const letters = atob(text), bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new Kind(bytes.buffer);
}

const codes = unpack(data.cells.codes, depth === 1 ? Uint8Array : Uint16Array);
const numbers = Object.fromEntries(Object.entries(data.cells.numbers).map(([name, text]) => [name, unpack(text, Float32Array)]));
const numberOf = (name, cell) => numbers[name]?.[cell] ?? NaN;
const searchable = names.map((name) => name.toLowerCase());
const MOST_MATCHES = 100;
let chosen = 0;

function tracksOf(cell) {
  const bottom = numbers.bottom[cell], range = numbers.top[cell] - bottom;
  let at = (cell * codes.length) / names.length;
  const next = (count) => Array.from(codes.subarray(at, (at += count)));
  const load = (code) => (code ? bottom + range * ((code - 1) / (256 ** depth - 2)) ** 2 : NaN);
  const actual = next(data.cells.history).map(load);
  const bands = fans.map(() => [0, 1, 2].map(() => next(points).map(load)));
  return { actual, bands, asleep: fans.map((fan) => (fan.sleep ? next(points) : [])) };
}

function factsOf(cell) {
  const n = (name) => numberOf(name, cell);
  return [
    known(n("chance")) && `${Math.round(100 * n("chance"))}% chance of passing its ${data.limit}`,
    n("sleep") > 0 && `can sleep for ${amount(n("sleep"))} h`,
    known(n("busy")) && `next busy hour ${timeAt(data.now + n("busy"))}`,
    known(n("cover")) && `covered by ${names[n("cover")]}`,
    known(n("mase")) && `MASE ${n("mase").toFixed(2)}, seasonal naive ${n("naive").toFixed(2)}`,
    known(n("cluster")) && `cluster ${n("cluster")}`,
  ].filter(Boolean).join(" · ");
}

function drawFan(box) {
  $("name").textContent = names[chosen];
  $("facts").textContent = factsOf(chosen);
  const { actual, bands, asleep } = tracksOf(chosen), to = fans.at(-1).start + points * stride;
  const series = [], shades = [];
  fans.forEach(({ start }, f) => {
    const x = middles(start, points, stride), [low, median, high] = bands[f];
    series.push({ name: "80% band", colour: "good", opacity: 0.22, x, low, y: high });
    series.push({ name: "median", colour: "good", x, y: median });
    for (const run of unbroken(asleep[f].map((flag) => flag || NaN))) {
      const [from, to] = [run[0], run.at(-1) + 1].map((i) => start + i * stride);
      shades.push({ name: "asleep", colour: "sleep", opacity: 0.16, from, to });
    }
  });
  series.push({ name: "real load", colour: "ink", thick: 1.4, x: middles(first, actual.length, stride), y: actual });
  for (const [key, name, colour] of [["capacity", data.limit, "risk"], ["below", "sleep below", "sleep"]]) {
    const level = numberOf(key, chosen);
    if (!known(level)) continue;
    const y = level <= 2.5 * numbers.top[chosen] ? [level, level] : []; // a far limit would flatten the load
    series.push({ name: `${name} ${amount(level)}`, colour, x: [first, to], y, dashed: true, thick: 1.2, guide: true });
  }
  const marks = fans.map((fan) => ({ x: fan.start, text: fan.label, room: points * stride }));
  chart(box, { ...timeAxis(first, to, stride), series, shades, marks, height: 255 });
}

function drawMap(box) {
  box.replaceChildren();
  const kinds = [{ name: "Awake", colour: "rival" }, { name: "Sleeps", colour: "sleep" }, { name: "At risk", colour: "risk" }];
  const legend = add(box, "div", { class: "legend" });
  for (const kind of kinds) swatch(legend, kind, kind.name);
  const { lon, lat, chance, sleep } = numbers, width = box.clientWidth, height = 200;
  const cells = [...names.keys()].filter((cell) => known(lon[cell] + lat[cell]));
  const extent = (values) => [Math.min, Math.max].map((pick) => cells.reduce((a, c) => pick(a, values[c]), values[cells[0]]));
  const [[west, east], [south, north]] = [lon, lat].map(extent);
  const squeeze = north <= 90 && south >= -90 ? Math.cos(((south + north) * Math.PI) / 360) : 1;
  const scale = 1 / Math.max(((east - west) * squeeze) / (width - 16), (north - south) / (height - 16), 1e-12);
  const X = (cell) => width / 2 + (lon[cell] - (west + east) / 2) * squeeze * scale;
  const Y = (cell) => height / 2 - (lat[cell] - (south + north) / 2) * scale;
  const svg = add(box, "svg", { width, height, role: "img", "aria-label": "Map of cells", style: "cursor:pointer" });
  const dot = { "stroke-width": Math.min(Math.max(90 / Math.sqrt(cells.length), 2), 8), "stroke-linecap": "round" };
  kinds.forEach(({ colour }, kind) => {
    const own = cells.filter((cell) => kind === (known(chance[cell]) ? 2 : +(sleep[cell] > 0)));
    add(svg, "path", { d: own.map((c) => `M${X(c).toFixed(1)} ${Y(c).toFixed(1)}h0`).join(""), stroke: paint(colour), ...dot });
  });
  svg.onclick = ({ offsetX, offsetY }) => {
    const away = (cell) => Math.hypot(X(cell) - offsetX, Y(cell) - offsetY);
    if (cells.length) reveal(cells.reduce((a, b) => (away(b) < away(a) ? b : a)));
  };
}

const largest = (key) => (a, b) => (known(numbers[key][b]) ? numbers[key][b] : -1) - (known(numbers[key][a]) ? numbers[key][a] : -1);
const alphabet = new Intl.Collator("en", { numeric: true });
const orders = [
  numbers.sleep && { name: "Most at risk first", compare: (a, b) => a - b },
  numbers.sleep && { name: "Most sleep first", compare: largest("sleep"), tag: "sleep" },
  { name: "By name", compare: (a, b) => alphabet.compare(names[a], names[b]) },
  numbers.mase && { name: "Largest error first", compare: largest("mase"), tag: "mase" },
].filter(Boolean);

function tagOf(cell, wanted) {
  const [chance, sleep, mase] = ["chance", "sleep", "mase"].map((name) => numberOf(name, cell));
  if (!wanted && known(chance)) return ["risk", `${Math.round(100 * chance)}%`];
  if (wanted !== "mase" && sleep > 0) return ["sleep", `${amount(sleep)} h`];
  return ["quiet", known(mase) && (wanted === "mase" || !numbers.sleep) ? mase.toFixed(2) : ""];
}

function choose(cell) {
  chosen = cell;
  for (const button of $("matches").children) button.setAttribute("aria-current", +button.value === cell);
  drawFan($("fan"));
}

function reveal(cell) {
  choose(cell);
  $("cells").scrollIntoView({ block: "nearest" });
}

function search() {
  const order = orders[$("sort").selectedIndex], typed = $("search").value.trim().toLowerCase();
  order.cells ??= [...names.keys()].sort(order.compare);
  const words = typed.split(/\s+/);
  const found = order.cells.filter((cell) => words.every((word) => searchable[cell].includes(word)));
  found.sort((a, b) => (searchable[b] === typed) - (searchable[a] === typed));
  $("matches").replaceChildren();
  for (const cell of found.slice(0, MOST_MATCHES)) {
    const button = add($("matches"), "button", { type: "button", value: cell, title: names[cell] });
    const [kind, text] = tagOf(cell, order.tag);
    add(button, "bdi", {}, names[cell]);
    add(button, "span", { class: kind }, text);
    button.onclick = () => choose(cell);
  }
  const total = `${found.length.toLocaleString("en")} cell${found.length === 1 ? "" : "s"}`;
  $("count").textContent = !found.length ? "No cell has that name" : found.length > MOST_MATCHES ? `The first ${MOST_MATCHES} of ${total}` : total;
  choose(found[0] ?? chosen);
}

function follow(link) {
  const name = new URLSearchParams(link.slice(1)).get("cell");
  if (name === null) return;
  if (names.includes(name)) return reveal(names.indexOf(name));
  $("search").value = name;
  search();
  reveal(chosen);
}

// Left to the browser, a link would take effect later, and could undo the reader's next click.
function visit(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const { hash } = event.currentTarget;
  if (hash !== location.hash) history.pushState(null, "", hash);
  follow(hash);
}

function drawAll() {
  const drawings = {
    fan: drawFan, map: drawMap, outlook: drawOutlook, leads: drawLeads, calibration: drawCalibration,
    shapes: drawShapes, curve: drawCurve, bytes: drawBytes, airtime: drawAirtime,
  };
  for (const [id, draw] of Object.entries(drawings)) if ($(id)) draw($(id));
}

for (const { name } of orders) add($("sort"), "option", {}, name);
for (const link of document.querySelectorAll("a.cell")) link.onclick = visit;
$("search").oninput = $("sort").onchange = search;
window.onhashchange = () => follow(location.hash);
window.onresize = drawAll;
search();
drawAll();
follow(location.hash);
