// The list of cells, with its search and its order.

/** Rows are added as the list is scrolled, since thousands at once make typing slow. */
const ROWS_AT_A_TIME = 100;

const searchable = names.map((name, cell) => `${name} ${shortNames[cell]}`.toLowerCase());
const tagged = facts.filter((fact) => fact.tag);
const alphabet = new Intl.Collator("en", { numeric: true });
let matches = [];

/** An order ranks the cells that have a value. The others come last, also when it is reversed. */
const orders = [
  ...(data.cells.ranked ? [{ name: "Most urgent first", compare: (a, b) => a - b }] : []),
  { name: "By name", compare: (a, b) => alphabet.compare(names[a], names[b]) },
  ...facts.filter((fact) => fact.order).map(orderBy),
];

function orderBy(fact) {
  const sign = fact.smallest_first ? 1 : -1;
  const isRepeated = facts.some((other) => other !== fact && other.order === fact.order);
  const name = isRepeated ? `${fact.order}: ${fact.view.label}` : fact.order;
  return { name, fact, compare: (a, b) => sign * (fact.of(a) - fact.of(b)) };
}

const currentOrder = () => orders[byId("sort").selectedIndex];
const isReversed = () => byId("reverse").getAttribute("aria-pressed") === "true";

function cellsInOrder() {
  const order = currentOrder();
  const hasValue = (cell) => !order.fact || isKnown(order.fact.of(cell));
  order.ranked ??= [...names.keys()].filter(hasValue).sort(order.compare);
  const unranked = [...names.keys()].filter((cell) => !hasValue(cell));
  return [...(isReversed() ? [...order.ranked].reverse() : order.ranked), ...unranked];
}

function addRow(cell) {
  const attributes = { type: "button", value: cell, title: names[cell] };
  const button = add(byId("matches"), "button", attributes);
  add(button, "bdi", {}, shortNames[cell]);
  const sortedBy = currentOrder().fact;
  const fact = firstFact(sortedBy ? [sortedBy] : tagged, cell);
  if (fact) add(button, "span", { class: fact.colour }, fact.fill(fact.tag ?? "{}", cell));
  button.onclick = () => choose(names[cell]);
}

function addMoreRows() {
  const listed = byId("matches").children.length;
  matches.slice(listed, listed + ROWS_AT_A_TIME).forEach(addRow);
  markChosenRow();
}

function markChosenRow() {
  const { name } = chosen();
  for (const button of byId("matches").children) {
    button.setAttribute("aria-current", names[button.value] === name);
  }
}

function listMatches() {
  const typed = byId("search").value.trim().toLowerCase();
  const words = typed.split(/\s+/);
  const isExact = (cell) => names[cell].toLowerCase() === typed;
  matches = cellsInOrder().filter((cell) => words.every((word) => searchable[cell].includes(word)));
  matches.sort((a, b) => isExact(b) - isExact(a));
  byId("matches").replaceChildren();
  byId("matches").scrollTop = 0;
  addMoreRows();
  const { noun, plural } = data.cells;
  const count = `${whole(matches.length)} ${matches.length === 1 ? noun : plural}`;
  byId("count").textContent = matches.length ? count : `No ${noun} has that name`;
}

function startFinder() {
  for (const { name } of orders) add(byId("sort"), "option", {}, name);
  byId("sort").onchange = listMatches;
  byId("reverse").onclick = () => {
    byId("reverse").setAttribute("aria-pressed", !isReversed());
    listMatches();
  };
  byId("search").oninput = () => {
    listMatches();
    if (matches.length) choose(names[matches[0]], chosen().view, { typed: true });
  };
  byId("matches").onscroll = ({ target: list }) => {
    if (list.scrollTop + 2 * list.clientHeight >= list.scrollHeight) addMoreRows();
  };
  listMatches();
}
