// Positions on the data's grid as times on the network's own clock.
// Times are held as if they were UTC, so that the reader's time zone plays no part.

const MINUTE = 60_000;
const HOUR = 60 * MINUTE;
const DAY = 24 * HOUR;
const ROUND_SPANS = [1, 5, 15, 30, 60, 120, 180, 360, 720].map((minutes) => minutes * MINUTE);

function dateParts(time) {
  const [weekday, day, month, year, clock] = new Date(time).toUTCString().split(/,? /);
  return { weekday, day: Number(day), month, year, hour: clock.slice(0, 5) };
}

class Clock {
  /** `anchors` are [position, time]: the first position, and each one where the clocks change. */
  constructor({ period, anchors }) {
    this.period = period;
    this.anchors = anchors;
  }

  timeAt(position) {
    const anchor = this.anchors.findLast(([start]) => start <= position) ?? this.anchors[0];
    const [start, time] = anchor;
    return time + (position - start) * this.period;
  }

  /** "Mon 26 Jan 20:00", or for periods of days "Mon 26 Jan 2026". */
  name(position) {
    const { weekday, day, month, year, hour } = dateParts(this.timeAt(position));
    return `${weekday} ${day} ${month} ${this.period < DAY ? hour : year}`;
  }

  /** "Jan 2026". A period belongs to the month of its middle. */
  monthName(position) {
    const { month, year } = dateParts(this.timeAt(position + 0.5));
    return `${month} ${year}`;
  }

  /** "Mon 26 Jan 01:00–06:00". */
  spanName(start, end) {
    const isUnderADay = (end - start) * this.period < DAY;
    if (isUnderADay) return `${this.name(start)}–${dateParts(this.timeAt(end)).hour}`;
    return `${this.name(start)} to ${this.name(end)}`;
  }

  /** About `count` [position, text] at round times. */
  ticks(from, to, count) {
    const rough = Math.max(((to - from) * this.period) / count, this.period);
    const unit = Math.max(this.period, DAY);
    const step = ROUND_SPANS.find((span) => span >= rough) ?? Math.ceil(rough / unit) * unit;
    const ticks = [];
    for (let position = from; position <= to; position++) {
      const time = this.timeAt(position);
      if (time % step < this.period) ticks.push([position, this.tickName(time, step)]);
    }
    return ticks;
  }

  tickName(time, step) {
    const { weekday, day, month, year, hour } = dateParts(time);
    if (step > 31 * DAY) return `${month} ${year}`;
    return time % DAY < this.period ? `${weekday} ${day} ${month}` : hour;
  }
}
