// The queues as each survey of /v1/stats describes them: each group's stats summed over its partitions,
// rates from one survey to the next, and the last minutes of both. Nodes keep no history; the page does.

export const KEPT_MS = 10 * 60 * 1000;
const SUMMED = ["depth", "leased", "delayed", "stuck_keys", "in", "out"];
const NOTHING = { depth: null, leased: null, delayed: null, in: null, out: null };

const samePoint = (a, b) => b && a.depth === b.depth && a.in === b.in && a.out === b.out;

// A steady line is two points, so thousands of idle queues take little room.
function record(points, time, stats) {
  const point = { time, depth: stats.depth, in: stats.in, out: stats.out };
  if (samePoint(point, points.at(-1)) && samePoint(point, points.at(-2))) points.pop();
  points.push(point);
  while (points.length > 2 && points[1].time < time - KEPT_MS) points.shift();
  return points;
}

function sum(rows) {
  const total = { ...NOTHING, oldest_age: 0 };
  for (const row of rows) {
    for (const name of SUMMED) if (row[name] != null) total[name] = (total[name] ?? 0) + row[name];
    total.oldest_age = Math.max(total.oldest_age, row.oldest_age ?? 0);
  }
  return total;
}

// Counters begin again with each term, and each owner has its own clock.
function setRates(row, last) {
  if (!last || last.term !== row.term || last.enqueued > row.enqueued || last.done > row.done) return;
  const seconds = row.taken_at - last.taken_at;
  row.in = seconds > 0 ? (row.enqueued - last.enqueued) / seconds : last.in;
  row.out = seconds > 0 ? (row.done - last.done) / seconds : last.out;
}

// While a partition changes hands, two nodes may report it. The later term counts.
function readRows(queues, lastRows) {
  const rows = new Map();
  for (const { name, stats } of queues)
    for (const each of stats) {
      const row = { ...each, queue: name };
      const key = `${name}/${row.partition}/${row.group}`;
      setRates(row, lastRows.get(key));
      if (!(rows.get(key)?.term > row.term)) rows.set(key, row);
    }
  return rows;
}

export class History {
  queues = new Map();
  total = { ...NOTHING, points: [] };
  time = 0; // of the last survey, on this browser's clock
  #rows = new Map();

  add(survey, time) {
    this.time = time;
    this.#rows = readRows(survey.queues, this.#rows);
    const rowsOf = Map.groupBy(this.#rows.values(), (row) => row.queue);
    const before = this.queues;
    this.queues = new Map();
    for (const each of survey.queues) {
      const { name, partitions, paused, dead_letter: deadLetter } = each;
      const { is_copy: isCopy, handed_over: handedOver, copy, mirrors = [] } = each;
      const rows = rowsOf.get(name) ?? [];
      const holds = survey.hold_kinds.filter(({ limit }) => rows.some((row) => row.holds.includes(limit)));
      const queue = { name, partitions, paused, deadLetter, holds, isCopy, handedOver, copy, mirrors, sources: [] };
      this.queues.set(name, this.#describe(queue, rows, before.get(name)));
    }
    // A queue's sources are the queues that send it their dead letters.
    for (const { name, deadLetter } of this.queues.values()) this.queues.get(deadLetter)?.sources.push(name);
    const total = sum(this.queues.values());
    this.total = { ...total, points: record(this.total.points, time, total) };
  }

  // Breaks every line, so that none is drawn across a time in which nothing was known.
  interrupt() {
    for (const { points, groups } of [this.total, ...this.queues.values()]) {
      if (groups) groups.forEach((group) => record(group.points, this.time, NOTHING));
      else record(points, this.time, NOTHING);
    }
  }

  // A queue has the stats of its group that is furthest behind.
  #describe(queue, rows, before) {
    const rowsOf = Map.groupBy(rows, (row) => row.group);
    const groups = new Map();
    for (const name of rowsOf.size ? rowsOf.keys() : (before?.groups.keys() ?? [])) {
      const stats = sum(rowsOf.get(name) ?? []);
      const points = record(before?.groups.get(name)?.points ?? [], this.time, stats);
      groups.set(name, { ...stats, points, group: name });
    }
    const slowest = [...groups.values()].sort((a, b) => b.depth - a.depth)[0];
    const unheard = queue.partitions - new Set(rows.map((row) => row.partition)).size;
    return { ...NOTHING, points: [], ...slowest, ...queue, groups, unheard, stuck: sum(rows).stuck_keys };
  }
}
