// The page's data and elements. The scripts are joined in the order of SCRIPTS in page.py.

const byId = (id) => document.getElementById(id);
const data = JSON.parse(byId("data").textContent);

/** Append an HTML or SVG element. Text only goes in through textContent, so names stay text. */
function add(parent, tag, attributes = {}, text = "") {
  const isSvg = tag === "svg" || parent instanceof SVGElement;
  const element = isSvg
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  setAttributes(element, attributes);
  element.textContent = text;
  return parent.appendChild(element);
}

function setAttributes(element, attributes) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
}

/** A colour of page.css, which differs between light, dark and print. */
const paint = (colour) => `var(--${colour})`;

/** An SVG that shrinks as a whole where it does not fit, as on paper. */
function addPicture(box, width, height, label) {
  const viewBox = `0 0 ${width} ${height}`;
  return add(box, "svg", { width, height, viewBox, role: "img", "aria-label": label });
}

/** Where a pointer is, in the coordinates of `svg`. */
function pointerIn(svg, event) {
  return new DOMPoint(event.clientX, event.clientY).matrixTransform(svg.getScreenCTM().inverse());
}

/** A square of colour and its text: one line of a legend or of a tooltip. */
function addKey(parent, { colour, opacity = 1 }, text) {
  const key = add(parent, "span");
  add(key, "i", { style: `background:${paint(colour)};opacity:${opacity}` });
  key.append(text);
}

/** Show `tip` beside `x`, on the side where it has room. */
function showTip(tip, x) {
  tip.hidden = false;
  const fitsRight = x + 12 + tip.offsetWidth < tip.parentNode.clientWidth;
  const left = fitsRight ? x + 12 : x - 12 - tip.offsetWidth;
  tip.style.left = `${Math.max(left, 0)}px`;
}

/** The item whose `distance` is smallest. */
function nearest(items, distance) {
  return items.reduce((best, item) => (distance(item) < distance(best) ? item : best));
}
