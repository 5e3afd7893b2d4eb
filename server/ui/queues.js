// All queues: their totals, and a list that shows one page of them, however many there are.

import { badge, card, html, note, pager, table, tiles } from "./dom.js";
import { compact, count, oldest, plural } from "./format.js";
import { mirrorBadges } from "./mirrors.js";
import { queueLink } from "./place.js";
import { plots, spanOf, sparkline } from "./plot.js";

const PAGE_ROWS = 15;


export function queueBadges(queue) {
  return [
    queue.unheard > 0 && badge("bad", queue.unheard < queue.partitions ? "partly unknown" : "no word from owner"),
    queue.stuck > 0 && badge("bad", plural(queue.stuck, "stuck key")),
    queue.holds.map(({ limit, throttle }) => badge(throttle ? "warning" : "bad", `held by ${limit}`)),
    mirrorBadges(queue),
    queue.paused && badge("warning", "paused"),
    queue.sources.length > 0 && badge(queue.depth ? "warning" : "plain", "dead letters"),
    queue.groups.size > 1 && badge("plain", plural(queue.groups.size, "group")),
  ];
}

export function statTiles(stats) {
  return tiles(
    ["Depth", count(stats.depth)],
    ["In per second", compact(stats.in)],
    ["Out per second", compact(stats.out)],
    ["Leased", count(stats.leased)],
    ["Delayed", count(stats.delayed)],
    ["Oldest", oldest(stats)],
  );
}

export function trafficCard(state) {
  const { total } = state.history;
  return card("traffic", "All queues", null, statTiles(total), plots(total.points, state));
}

function listed({ history, filter, sort }) {
  const wanted = filter.trim().toLowerCase();
  const queues = [...history.queues.values()].filter((q) => q.name.toLowerCase().includes(wanted));
  const byName = (a, b) => (a.name < b.name ? -1 : 1);
  const byFigure = (a, b) => (b[sort] ?? 0) - (a[sort] ?? 0) || byName(a, b);
  return queues.sort(sort === "name" ? byName : byFigure);
}

function columns(state) {
  const span = spanOf(state.history);
  const by = (sort, label) => {
    const onclick = () => state.choose({ sort, page: 0 });
    return html("button.sort", { onclick, "aria-pressed": `${state.sort === sort}` }, label);
  };
  return [
    [by("name", "Queue"), ".name", (queue) => [queueLink(queue.name), queueBadges(queue)]],
    [by("depth", "Depth"), ".number", (queue) => count(queue.depth)],
    ["", ".trend.wide", (queue) => sparkline(queue.points, ["depth"], span)],
    [by("in", "In/s"), ".number", (queue) => compact(queue.in)],
    [by("out", "Out/s"), ".number", (queue) => compact(queue.out)],
    ["", ".trend.wide", (queue) => sparkline(queue.points, ["in", "out"], span)],
    [by("leased", "Leased"), ".number.wide", (queue) => count(queue.leased)],
    [by("oldest_age", "Oldest"), ".number", oldest],
  ];
}

export function queuesCard(state) {
  const all = state.history.queues.size;
  if (!all)
    return card("queues", "Queues", null,
      note("There are none to show. ", html("code", null, "shardq enqueue jobs hello"), " makes one."));
  const queues = listed(state);
  const page = Math.max(0, Math.min(state.page, Math.ceil(queues.length / PAGE_ROWS) - 1));
  const [first, end] = [page * PAGE_ROWS, Math.min(queues.length, (page + 1) * PAGE_ROWS)];
  const turn = (by) => () => state.choose({ page: page + by });
  const oninput = ({ target }) => state.choose({ filter: target.value, page: 0 });
  const search = { type: "search", name: "filter", value: state.filter, oninput };
  return card(
    "queues",
    plural(all, "queue"),
    html("input", { ...search, placeholder: "Filter by name", "aria-label": "Filter by name" }),
    table(columns(state), queues.slice(first, end)),
    !queues.length && note(`No queue's name contains “${state.filter}”.`),
    pager(`${count(first + 1)}–${count(end)} of ${count(queues.length)}`,
      first > 0 && turn(-1), end < queues.length && turn(1)),
  );
}
