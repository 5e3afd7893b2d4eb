// The cluster: its ring, any change under way, and its nodes.

import { answered, badge, card, choices, html, note, svg, table } from "./dom.js";
import { count, duration, plural, size } from "./format.js";
import { colourOf, ringFigure } from "./ring.js";

function migration({ changing, move_bytes_left: left, move_bytes_per_second: rate }) {
  if (!changing && !left) return null;
  const pace = rate > 0 ? ` at ${size(rate)}/s, about ${duration(Math.ceil(left / rate) * 1000)}` : "";
  const text = left ? `${size(left)} left${pace}` : "nothing is being copied just now";
  return html("p.migration", null, html("b", null, changing ? "Migrating: " : "Repairing: "), text);
}

function ringCard(state, cluster) {
  const tools = choices([["node", "By node"], ["hash", "By hash"]], state.order, (order) => state.choose({ order }));
  const figure = state.ring ? ringFigure(state, cluster.nodes) : note("There is no ring yet.");
  return card("ring", "Ring", tools, figure, migration(cluster));
}

function nodeName(node) {
  const swatch = svg("svg", { class: "swatch", viewBox: "0 0 2 2" },
    svg("circle", { cx: 1, cy: 1, r: 1, fill: colourOf(node.id) }));
  const details = [
    node.address,
    node.zone && `zone ${node.zone}`,
    node.weight > 1 && `weight ${node.weight}`,
    node.broker !== node.sequencer && (node.broker ? "broker only" : "sequencer only"),
  ];
  return html("div", { "data-node": node.id },
    swatch, html("b", null, node.id), html("small", null, details.filter(Boolean).join(" · ")));
}

function nodeState(node) {
  if (!node.up) return badge("bad", "down");
  return [
    badge(node.state === "active" ? "good" : "busy", node.state.replace("_", " ")),
    node.full && badge("bad", "disk full"),
    node.verifying && badge("busy", "verifying"),
  ];
}

function nodesCard({ nodes }) {
  const columns = [
    ["Node", ".name", nodeName],
    ["State", "", nodeState],
    ["Shards", ".number", (node) => count(node.shards)],
    [html("span", { title: "Partitions that it owns" }, "Owns"), ".number", (node) => count(node.partitions)],
    ["Stored", ".number", (node) => size(node.stored_bytes)],
  ];
  return card("nodes", plural(nodes.length, "node"), null, table(columns, nodes));
}

export function clusterCards(state) {
  const { cluster, clusterError } = state;
  if (!cluster) return card("nodes", "Cluster", null, answered(clusterError && { error: clusterError }));
  cluster.nodes.forEach(({ id }) => colourOf(id));
  return [ringCard(state, cluster), nodesCard(cluster)];
}
