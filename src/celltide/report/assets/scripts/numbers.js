// Numbers as text. `amount` and `percent` round exactly as the tables do: see wording.py.

const isKnown = Number.isFinite;

function numberFormat(options) {
  return new Intl.NumberFormat("en", { roundingMode: "halfEven", ...options }).format;
}

const whole = numberFormat({ maximumFractionDigits: 0 });
const oneDecimal = numberFormat({ minimumFractionDigits: 1, maximumFractionDigits: 1 });
const twoDecimals = numberFormat({ minimumFractionDigits: 2, maximumFractionDigits: 2 });
const threeDigits = numberFormat({ maximumSignificantDigits: 3 });
const compact = numberFormat({ maximumSignificantDigits: 3, notation: "compact" });
const scientific = numberFormat({ maximumSignificantDigits: 3, notation: "scientific" });

function amount(value) {
  const size = Math.abs(value);
  if (size === 0) return "0";
  if (size < 1e-3 || size >= 1e14) return scientific(value);
  if (size >= 1e6) return compact(value);
  return size >= 100 ? whole(value) : threeDigits(value);
}

function percent(share) {
  const isSmall = share > 0 && share < 0.1;
  return `${isSmall ? oneDecimal(100 * share) : whole(100 * share)}%`;
}

function bytes(count) {
  if (count < 1e3) return `${amount(count)} B`;
  return count < 1e6 ? `${amount(count / 1e3)} kB` : `${amount(count / 1e6)} MB`;
}

/** The units that a chart or a fact may name: `Unit` in cards.py. */
const UNITS = {
  amount,
  bytes,
  percent,
  ratio: (share) => `${threeDigits(100 * share)}%`,
  score: twoDecimals,
  seconds: (time) => (time < 1 ? `${amount(1e3 * time)} ms` : `${amount(time)} s`),
};

/** About `count` round values that span `low` to `high`, at least `smallestStep` apart. */
function roundLevels(low, high, count, smallestStep = 0) {
  const rough = Math.max((high - low) / count, smallestStep) || Math.abs(high) / count || 1;
  const power = 10 ** Math.floor(Math.log10(rough));
  const step = power * [1, 2, 5, 10].find((factor) => factor * power >= rough * 0.999);
  const first = Math.floor(low / step + 1e-9);
  const steps = Math.max(Math.ceil(high / step - 1e-9) - first, 1);
  return Array.from({ length: steps + 1 }, (_, i) => (first + i) * step);
}
