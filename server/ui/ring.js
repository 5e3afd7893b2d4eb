// The ring. Each shard is a thin wedge, with a band for each of its replicas, the first outermost.
// The rim marks the shards that are moving, and those whose replicas are down.

import { html, svg } from "./dom.js";
import { count, plural } from "./format.js";

const POSITIONS = 2 ** 24;
const OUTER = 90;
const INNER = 48;
const RIM = 96;
// Reds and ambers are kept for trouble.
const PALETTE = ["#3d7fd9", "#2aa38a", "#9a6fd6", "#a9c957", "#e08fc0", "#7fcfe0", "#44518a", "#8a7560"];
const MARKS = { lost: "no quorum", short: "replica down", moving: "moving" };

const colours = new Map();

// A node keeps its colour for as long as the page is open, whoever comes and goes.
export function colourOf(id) {
  const n = colours.size;
  if (!colours.has(id))
    colours.set(id, PALETTE[n] ?? `hsl(${90 + ((n * 137.5) % 230)} 45% ${40 + ((n * 11) % 30)}%)`);
  return colours.get(id);
}

function readShards({ shards, positions, former }, down) {
  return positions.map((position, shard) => {
    const replicas = shards[shard];
    const missing = replicas.filter((id) => down.includes(id)).length;
    const moving = !!former && former.shards[shard].some((id) => !replicas.includes(id));
    const trouble = 2 * missing >= replicas.length ? "lost" : missing ? "short" : null;
    return { position, replicas, moving, mark: trouble ?? (moving ? "moving" : null) };
  });
}

// Sorts the shards, and gives each the fraction of a turn at which it starts.
function lay(shards, order) {
  const name = (shard) => (shard.name ??= `${shard.replicas.join(" ")} ${shard.mark}`);
  if (order === "hash") shards.sort((a, b) => a.position - b.position);
  else shards.sort((a, b) => (name(a) > name(b)) - (name(a) < name(b)));
  shards.forEach((shard, i) => (shard.start = order === "hash" ? shard.position / POSITIONS : i / shards.length));
}

function arc(radius, from, to) {
  const at = (turn) =>
    [Math.sin, (angle) => -Math.cos(angle)].map((f) => (radius * f(2 * Math.PI * turn)).toFixed(2));
  const sweepTo = (turn) => `A${radius} ${radius} 0 0 1 ${at(turn)}`;
  return `M${at(from)}${sweepTo((from + to) / 2)}${sweepTo(to)}`;
}

// For each value of `of`, a path over the runs of shards that have it.
function runs(shards, radius, of) {
  const paths = new Map();
  for (let first = 0, end = 0; first < shards.length; first = end) {
    const value = of(shards[first]);
    while (end < shards.length && of(shards[end]) === value) end++;
    const path = arc(radius, shards[first].start, shards[end]?.start ?? 1 + shards[0].start);
    if (value) paths.set(value, (paths.get(value) ?? "") + path);
  }
  return [...paths];
}

function draw(ring, down, order) {
  const shards = readShards(ring, down);
  lay(shards, order);
  const width = (OUTER - INNER) / ring.replicas;
  const band = (_, i) => runs(shards, OUTER - (i + 0.5) * width, (shard) => shard.replicas[i]);
  const marked = (mark) => shards.filter((shard) => (mark === "moving" ? shard.moving : shard.mark === mark));
  return {
    width,
    bands: Array.from({ length: ring.replicas }, band).flat(),
    rim: runs(shards, RIM, (shard) => shard.mark),
    counts: Object.keys(MARKS).map((mark) => [mark, marked(mark).length]),
  };
}

let last = {};

export function ringFigure({ ring, order, lit }, nodes) {
  const down = ring.members.map(({ id }) => id).filter((id) => !nodes.find((node) => node.id === id)?.up);
  const key = `${order} ${down}`;
  if (last.ring !== ring || last.key !== key) last = { ring, key, ...draw(ring, down, order) };

  const band = ([id, d]) =>
    svg("path", {
      d,
      stroke: colourOf(id),
      "stroke-width": last.width - 1,
      "data-node": id,
      class: down.includes(id) ? "down" : lit && lit !== id ? "dimmed" : null,
    }, svg("title", null, id));
  const { epoch, replicas, positions } = ring;
  const shape = `${count(positions.length)} × ${plural(replicas, "replica")}`;
  const picture = svg(
    "svg",
    { viewBox: "-100 -100 200 200", role: "img", "aria-label": `The ring: ${shape}` },
    last.bands.map(band),
    last.rim.map(([mark, d]) => svg("path", { d, class: `rim ${mark}` })),
    svg("text", { class: "epoch", y: -1 }, `epoch ${ring.former ? `${ring.former.epoch} → ` : ""}${epoch}`),
    svg("text", { y: 12 }, shape),
  );
  const legend = ([mark, shards]) =>
    shards > 0 && html(`span.key.${mark}`, null, `${MARKS[mark]}: ${plural(shards, "shard")}`);
  return html("figure.ring", null, picture, html("figcaption", null, last.counts.map(legend)));
}
