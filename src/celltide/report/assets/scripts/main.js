// The address says which cell is shown: #cell=NAME&view=LABEL. So a copied link opens the same
// cell, and Back returns to the one before.

function chosen(hash = location.hash) {
  const asked = new URLSearchParams(hash.slice(1));
  return { name: asked.get("cell") ?? names[0], view: asked.get("view") };
}

function showChosen() {
  const { name, view } = chosen();
  showDetail(name, view);
  markChosenRow();
}

/** Go to a cell. All the letters of one search make one step of the browser's history. */
function choose(name, view = chosen().view, { typed = false } = {}) {
  const hash = `#${new URLSearchParams(view ? { cell: name, view } : { cell: name })}`;
  if (typed && history.state?.typed) history.replaceState({ typed }, "", hash);
  else if (hash !== location.hash) history.pushState({ typed }, "", hash);
  showChosen();
}

function scrollToCell() {
  byId("cells").scrollIntoView({ block: "nearest" });
}

// Left to the browser, a link would take effect later, and could undo the reader's next click.
function followLink(event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const link = event.currentTarget;
  if (link.classList.contains("cell")) {
    const { name, view } = chosen(link.hash);
    choose(name, view);
    scrollToCell();
  } else {
    byId(link.hash.slice(1)).scrollIntoView(); // a section: the address keeps its cell
  }
}

function drawAll() {
  for (const card of data.charts) drawCard(byId(card.id), card);
  if (byId("map")) drawMap(byId("map"));
  showChosen();
}

for (const link of document.querySelectorAll("a[href^='#']")) link.onclick = followLink;
for (const name of document.querySelectorAll("a.cell bdi")) {
  name.textContent = shortNames[cellsByName.get(name.textContent)] ?? name.textContent;
}
startFinder();
drawAll();
if (location.hash.startsWith("#cell=")) scrollToCell();

window.addEventListener("hashchange", showChosen);
matchMedia("print").addEventListener("change", drawAll);
// A phone also resizes when its address bar slides away, which must not close a tooltip.
let drawnWidth = innerWidth;
window.addEventListener("resize", () => {
  if (innerWidth !== drawnWidth) drawAll();
  drawnWidth = innerWidth;
});
