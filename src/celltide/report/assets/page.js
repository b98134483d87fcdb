
// The page's charts. Times are positions on the data's grid.

const $ = (id) => document.getElementById(id);
const data = JSON.parse($("data").textContent);
const { period, anchors } = data.clock;
const [MINUTE, HOUR, DAY] = [6e4, 36e5, 864e5];

// The network's own clock, held as if it were UTC so that the reader's time zone plays no part.
function clockAt(position) {
  const [start, time] = anchors.findLast(([start]) => start <= position) ?? anchors[0];
  return time + (position - start) * period;
}
function dayOf(time) {
  const [weekday, day, month] = new Date(time).toUTCString().split(/,? /);
  return `${weekday} ${+day} ${month}`;
}
const hourOf = (time) => new Date(time).toISOString().slice(11, 16);
const timeAt = (at) => dayOf(clockAt(at)) + (period < DAY ? ` ${hourOf(clockAt(at))}` : "");

function roundSpan(rough) {
  const spans = [1, 5, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE);
  return spans.find((span) => span >= Math.max(rough, period)) ?? Math.ceil(rough / DAY) * DAY;
}

function spanName(span) {
  if (span < HOUR || (span < 3 * HOUR && span % HOUR)) return `${+(span / MINUTE).toFixed(1)} min`;
  return span <= 2 * DAY && period < DAY ? `${+(span / HOUR).toFixed(1)} h` : `${+(span / DAY).toFixed(1)} d`;
}

function timeAxis(from, to, stride) {
  function ticks(count) {
    const step = roundSpan(((to - from) * period) / count), found = [];
    for (let at = from; at <= to; at++) {
      const time = clockAt(at);
      if (time % step < period) found.push([at, time % DAY < period ? dayOf(time) : hourOf(time)]);
    }
    return found;
  }
  return { from, to, ticks, at: (x) => timeAt(Math.round(x - stride / 2)), reach: stride / 2 };
}

const middles = (start, count, stride) => Array.from({ length: count }, (_, i) => start + (i + 0.5) * stride);

function drawOutlook(box) {
  const { asleep, risk, stride } = data.outlook;
  const x = middles(data.now, asleep.length, stride), width = 0.8 * stride;
  const both = asleep.some((count, i) => count && risk[i]);
  const bars = (side) => (both ? { x: x.map((at) => at + (side * width) / 4), width: width / 2 } : { x, width });
  chart(box, {
    ...timeAxis(data.now, data.now + asleep.length * stride, stride),
    smallest: 1,
    series: [
      { name: "Asleep", colour: "sleep", y: asleep, ...bars(-1) },
      { name: "At risk", colour: "risk", y: risk, ...bars(1) },
    ],
  });
}

function drawLeads(box) {
  const { stride, ...errors } = data.leads;
  const x = errors.celltide.map((_, i) => Math.min((i + 1) * stride, data.cells.horizon) * period);
  function ticks(count) {
    const step = roundSpan(x.at(-1) / count);
    return Array.from({ length: x.at(-1) / step }, (_, i) => [(i + 1) * step, spanName((i + 1) * step)]);
  }
  chart(box, {
    from: 0, to: x.at(-1), ticks, at: (lead) => `${spanName(lead)} ahead`,
    series: [
      { name: "celltide", colour: "good", x, y: errors.celltide, thick: 2.5 },
      { name: "seasonal naive", colour: "gold", x, y: errors.seasonal_naive },
      { name: "last value", colour: "rival", x, y: errors.last_value },
    ],
  });
}

function drawCalibration(box) {
  const bands = Object.entries(data.coverage).sort((a, b) => a[0] - b[0]);
  chart(box, {
    from: 0, to: 1, format: percent, at: (band) => `The ${percent(band)} band`,
    ticks: () => roundTicks(0, 1, 5).map((band) => [band, percent(band)]),
    series: [
      { name: "as promised", colour: "rival", x: [0, 1], y: [0, 1], dashed: true, thick: 1, guide: true },
      { name: "held", colour: "good", x: bands.map((b) => b[0] / 100), y: bands.map((b) => b[1]), dots: true },
    ],
  });
}

function drawShapes(box) {
  const { weekly, lines } = data.shapes, slots = lines[0].values.length;
  const at = (x) => (weekly ? dayOf((4 + Math.floor(x)) * DAY).slice(0, 3) : hourOf(Math.round((x / slots) * DAY)));
  const marked = weekly ? [0, 1, 2, 3, 4, 5, 6] : [0, 1, 2, 3].map((quarter) => (quarter * slots) / 4);
  const colours = ["good", "gold", "pink", "sleep", "green", "rival"];
  chart(box, {
    from: 0, to: slots - 1, format: percent, at, ticks: () => marked.map((x) => [x, at(x)]),
    series: lines.map((line, i) => ({ name: line.name, colour: colours[i], x: [...line.values.keys()], y: line.values })),
  });
}

function byRound(box, series, more) {
  const { stride } = data.training, x = series[0].y.map((_, i) => (i + 1) * stride);
  chart(box, {
    from: stride / 2, to: x.at(-1) + stride / 2, at: (round) => `Round ${round}`, height: 170,
    ticks: (count) => roundTicks(0, x.at(-1), count, 1).map((round) => [round, `${round}`]),
    series: series.map((s) => ({ x, ...s })), ...more,
  });
}

function drawCurve(box) {
  const { loss } = data.training;
  const start = { name: "starting weights", colour: "rival", y: loss.map(() => 1), dashed: true, thick: 1, guide: true };
  byRound(box, [{ name: "loss", colour: "good", y: loss, dots: loss.filter(Number.isFinite).length <= 40 }, start], { base: 1, format: percent, smallest: 0.001, height: 200 });
}

function drawBytes(box) {
  const { uplink_bytes: y, stride } = data.training;
  const format = (size) => (size < 1e3 ? `${amount(size)} B` : size < 1e6 ? `${amount(size / 1e3)} kB` : `${amount(size / 1e6)} MB`);
  byRound(box, [{ name: "uplink", colour: "good", y, width: 0.7 * stride }], { format });
}

function drawAirtime(box) {
  const { airtime_s: y, latency_s, stride } = data.training;
  const series = [{ name: "airtime", colour: "good", y, width: 0.7 * stride }, { name: "waiting", colour: "gold", y: latency_s }];
  byRound(box, series, { format: (time) => (time < 1 ? `${amount(1e3 * time)} ms` : `${amount(time)} s`) });
}
