// The cells and their views, unpacked from what packing.py wrote.
// A cell is an index into `names`. A view holds some of the cells, each in one of its rows.

function unpack(base64, TypedArray) {
  const letters = atob(base64);
  const bytes = new Uint8Array(letters.length);
  for (let i = 0; i < bytes.length; i++) bytes[i] = letters.charCodeAt(i);
  return new TypedArray(bytes.buffer);
}

const floats = (base64) => unpack(base64, Float32Array);
const integers = (base64) => unpack(base64, Int32Array);

/** One number for each cell of a view, and the ways to show it: `Fact` in views.py. */
class Fact {
  constructor(packed, view) {
    Object.assign(this, packed, { view, values: floats(packed.values) });
  }

  of(cell) {
    return this.values[this.view.rows.get(cell)] ?? NaN;
  }

  /** `template` with the cell's value in place of its braces. */
  fill(template, cell) {
    const formats = {
      ...UNITS,
      time: (position) => this.view.clock.name(position),
      month: (position) => this.view.clock.monthName(position),
      cell: (other) => shortNames[other],
    };
    return template.replace("{}", () => formats[this.unit](this.of(cell)));
  }
}

class View {
  constructor(packed) {
    Object.assign(this, packed);
    this.clock = new Clock(packed.clock);
    this.rows = new Map(Array.from(integers(packed.cells), (cell, row) => [cell, row]));
    this.facts = packed.facts.map((fact) => new Fact(fact, this));
    this.values = unpack(packed.values, packed.scale ? Uint8Array : Float32Array);
    this.scale = packed.scale && floats(packed.scale);
    this.spans = packed.spans.map((kind) => ({ ...kind, table: integers(kind.table) }));
  }

  /** All of a cell's points. Where room was short, each is a byte: see `to_bytes` in packing.py. */
  pointsOf(cell) {
    const row = this.rows.get(cell);
    const count = this.values.length / this.rows.size;
    const stored = Array.from(this.values.subarray(row * count, (row + 1) * count));
    if (!this.scale) return stored;
    const [bottom, top] = this.scale.subarray(2 * row, 2 * row + 2);
    return stored.map((code) => (code ? bottom + (top - bottom) * ((code - 1) / 254) ** 2 : NaN));
  }

  /** A cell's history and fans, each with the middles `x` of its points. */
  tracksOf(cell) {
    const points = this.pointsOf(cell);
    const middles = ({ start, end }) => {
      const length = Math.ceil((end - start) / this.stride);
      return Array.from({ length }, (_, i) => start + (i + 0.5) * this.stride);
    };
    const take = (x) => points.splice(0, x.length);
    const past = middles(this.history);
    const history = { x: past, y: take(past) };
    const fans = this.fans.map(middles).map((x) => {
      return { x, low: take(x), middle: take(x), high: take(x) };
    });
    return { history, fans };
  }

  /** A cell's spans, such as sleep windows, as shades for its chart. */
  shadesOf(cell) {
    const shades = [];
    for (const { name, colour, table } of this.spans) {
      for (let i = 0; i < table.length; i += 3) {
        if (table[i] !== cell) continue;
        const [from, to] = table.subarray(i + 1, i + 3);
        const description = `${name} ${this.clock.spanName(from, to)}`;
        shades.push({ name, colour, from, to, description });
      }
    }
    return shades;
  }
}

/**
 * Names for lists and tables. Of long names in parts, as 3GPP's are, only the values that tell
 * cells apart are kept: "SubNetwork=North,ManagedElement=eNB7,EUtranCellFDD=2" is "eNB7 / 2".
 */
function shorten(names) {
  if (names.length < 2 || names.every((name) => name.length <= 32)) return names;
  const parts = names.map((name) => name.split(/[,;|/]/));
  const shared = parts[0].filter((part) => parts.every((own) => own.includes(part)));
  const short = parts.map((own) => {
    const telling = own.filter((part) => !shared.includes(part));
    return telling.map((part) => part.replace(/^[^=]+=/, "")).join(" / ");
  });
  const stillDistinct = new Set(short).size === names.length && !short.includes("");
  return stillDistinct ? short : names;
}

const names = data.cells.names;
const shortNames = shorten(names);
const cellsByName = new Map(names.map((name, cell) => [name, cell]));
const views = data.cells.views.map((packed) => new View(packed));
const facts = views.flatMap((view) => view.facts);

/** The first of `candidates` that has a value for `cell`. */
function firstFact(candidates, cell) {
  return candidates.find((fact) => isKnown(fact.of(cell)));
}
