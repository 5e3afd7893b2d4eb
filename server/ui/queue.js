// One queue, for one of its groups: stats, head messages, blocked keys, partitions and settings.

import { badge, card, html, note, table } from "./dom.js";
import { count, duration, oldest, plural, size } from "./format.js";
import { plots } from "./plot.js";
import { statTiles, queueAddress, queueBadges } from "./queues.js";

const REASONS = {
  leased: ["plain", "leased"],
  delayed: ["plain", "delayed"],
  out_of_deliveries: ["bad", "out of deliveries"],
  dead_letter_queue_missing: ["bad", "dead-letter queue missing"],
};

// What a user chose. It is isolated, so that right-to-left marks in it cannot reorder its neighbours.
const given = (text) => html("bdi.given", null, text);
const linkTo = (queue) => html("a", { href: queueAddress(queue) }, queue);

// Shows an answer by `view`, or else why there is none.
function answered(answer, view) {
  if (!answer) return note("Loading…");
  return answer.error ? html("p.note.refused", null, answer.error) : view(answer.value);
}

function chooser(name, label, options, chosen) {
  const option = (value) => html("option", { value, selected: value === chosen }, value);
  const select = html("select", { name, "data-value": chosen }, options.map(option));
  return options.length > 1 && html("label", null, `${label} `, select);
}

function message(each, now) {
  const { seq, key, body, headers, origin, deliveries } = each;
  const facts = [
    html("b", null, `#${seq}`),
    key !== "" && html("span", null, "key ", given(key)),
    html("span", { title: new Date(each.enqueued_at_ms).toISOString() },
      `${duration(Math.max(0, now - each.enqueued_at_ms))} old`),
    html("span", null, size(each.size), each.cut && ", of which this is the start"),
    deliveries > 0 && badge("plain", deliveries > 1 ? `delivered ${deliveries} times` : "delivered once"),
    origin && html("span", null, `${origin.reason.replaceAll("_", " ")} in `, linkTo(origin.queue)),
  ];
  const header = (name, i) => i % 2 === 0 && html("span", null, given(name), ": ", given(headers[i + 1]));
  return html(
    "li",
    null,
    html("div.facts", null, facts),
    headers.length > 0 && html("div.facts", null, headers.map(header)),
    html("pre", null, body),
  );
}

function messagesCard({ answers, nodeTime }, tools) {
  const view = ([messages]) =>
    messages.length
      ? html("ol.messages", null, messages.map((each) => message(each, nodeTime)))
      : note("There are no messages.");
  return card("messages", "Head messages", tools, answered(answers.peek, view));
}

function blockedCard({ answers }, tools) {
  const why = (key) => [
    badge(...(REASONS[key.reason] ?? ["plain", key.reason])),
    key.free_in_ms > 0 && html("small", null, ` for ${duration(key.free_in_ms)}`),
    key.reason === "leased" && key.holder !== "" && html("small", null, " by ", given(key.holder)),
  ];
  const columns = [
    ["Key", ".name", (key) => (key.key ? given(key.key) : html("i", null, "no key"))],
    ["Seq", ".number", (key) => `${key.seq}`],
    ["Tries", ".number", (key) => count(key.deliveries)],
    ["Waiting", ".number", (key) => count(key.waiting)],
    ["Why", ".why", why],
  ];
  const view = ([{ keys, more }]) => [
    keys.length ? table(columns, keys) : note("No key is blocked."),
    keys.some((key) => key.reason === "out_of_deliveries") &&
      note(html("code", null, "shardq queue skip"), " gives up a message that is out of deliveries."),
    more && note("These are the oldest. ", html("code", null, "shardq queue blocked"), " lists all."),
  ];
  return card("blocked", "Blocked keys", tools, answered(answers.list_blocked, view));
}

function partitionsCard({ answers }, group) {
  const columns = [
    ["#", "", (partition) => `${partition.index}`],
    ["Owner", ".name", (partition) => partition.route.owner],
    ["Term", ".number", (partition) => count(partition.route.term)],
    ["Tail", ".number", (partition) => count(partition.tail)],
    ["Depth", ".number", (partition) => count(partition.depth)],
    ["Oldest", ".number", oldest],
  ];
  const damage = ({ index, damaged }) =>
    damaged.map(({ first, last }) =>
      html("p.note.refused", null, `Messages ${first} to ${last} of partition ${index} have no intact copy.`));
  const view = (partitions) => {
    const rows = partitions.map((partition, index) => ({
      ...partition.groups.find(({ name }) => name === group), ...partition, index }));
    return [table(columns, rows), rows.map(damage)];
  };
  return card("partitions", "Partitions", null, answered(answers.describe, view));
}

function limitsCard({ answers }, { holds }) {
  const limit = answers.lookup?.value?.[0].settings.max_bytes;
  const stored = answers.describe?.value?.reduce((sum, partition) => sum + partition.stored_bytes, 0);
  const held = ({ name, cause, remedy }) =>
    html("p.note.refused", null, html("b", null, `Held back by ${name}: `), `${cause}; ${remedy}.`);
  const bytes = limit > 0 && stored != null && note(`It stores ${size(stored)} of ${size(limit)}.`);
  return (bytes || holds.length > 0) && card("limits", "Limits", null, holds.map(held), bytes);
}

const SHOWN_TENANTS = 5;

function tenantsCard({ answers }) {
  const reported = (answers.describe?.value ?? []).flatMap((partition) => partition.tenants);
  const sum = (parts, field) => parts.reduce((total, part) => total + part[field], 0);
  const tenants = [...Map.groupBy(reported, (tenant) => tenant.name)]
    .map(([name, parts]) => ({ name, enqueued: sum(parts, "enqueued"), delivered: sum(parts, "delivered") }))
    .sort((a, b) => b.enqueued + b.delivered - a.enqueued - a.delivered);
  const columns = [
    ["Tenant", ".name", ({ name }) => (name ? given(name) : html("i", null, "no key"))],
    ["Enqueued", ".number", (tenant) => count(tenant.enqueued)],
    ["Delivered", ".number", (tenant) => count(tenant.delivered)],
  ];
  return tenants.length > 0 && card("tenants", "Busiest tenants", null,
    table(columns, tenants.slice(0, SHOWN_TENANTS)), note("Messages in about the last minute."));
}

// The settings that the page has words for. The card lists any other under its own name.
const WORDED_SETTINGS = ["partitions", "unordered", "stripe", "lease_ms", "max_deliveries", "dead_letter",
  "dedup_window_ms", "ttl_ms", "retain_ms", "paused", "delay_ms", "labels", "rate", "max_bytes", "fair",
  "tenant_rate", "tenant_leases", "long_delay_ms"];

function settingsCard({ answers }) {
  const span = (ms) => (ms ? duration(ms) : "none");
  const row = ([name, value]) => [html("dt", null, name), html("dd", null, value)];
  const view = ([{ settings }]) =>
    html("dl.settings", null, [
      ["Order", settings.unordered ? "none" : "per key"],
      ["Lease", span(settings.lease_ms)],
      ["Deliveries", settings.max_deliveries ? `at most ${settings.max_deliveries}` : "no limit"],
      ["Dead letters to", settings.dead_letter ? linkTo(settings.dead_letter) : "none"],
      ["Dedup window", span(settings.dedup_window_ms)],
      ["Time to live", span(settings.ttl_ms)],
      ["Retain", span(settings.retain_ms)],
      ["Delay", span(settings.long_delay_ms || settings.delay_ms)],
      ["Rate limit", settings.rate ? `${count(settings.rate)} per second` : "none"],
      ["Size limit", settings.max_bytes ? size(settings.max_bytes) : "none"],
      ["Tenants", settings.fair ? "served in turn" : "served in the order of their messages"],
      ["Tenant rate", settings.tenant_rate ? `${count(settings.tenant_rate)} per second` : "no limit"],
      ["Tenant leases", settings.tenant_leases ? `at most ${count(settings.tenant_leases)}` : "no limit"],
      ["Stripe", settings.stripe ? plural(settings.stripe, "shard") : "all shards"],
      ...Object.keys(settings).filter((name) => !WORDED_SETTINGS.includes(name))
        .map((name) => [name, String(settings[name])]),
    ].map(row));
  return card("settings", "Settings", null, answered(answers.lookup, view));
}

export function queuePage(state) {
  const { queue: name, group, partition } = state.place;
  const queue = state.history.queues.get(name);
  const title = [html("a", { href: "#" }, "Queues"), " / ", given(name), queue && queueBadges(queue)];
  if (!queue)
    return html("main", null, card("queue", title, null, note("There is no such queue to show.")));
  const stats = queue.groups.get(group) ?? { points: [] };
  const indexes = Array.from({ length: queue.partitions }, (_, index) => `${index}`);
  const partitions = () => chooser("partition", "Partition", indexes, partition);
  return html(
    "main",
    null,
    card("queue", title, chooser("group", "Group", [...queue.groups.keys()], group),
      statTiles(stats), plots(stats.points, state)),
    html("div.columns", null,
      html("div", null, messagesCard(state, partitions())),
      html("div", null, limitsCard(state, queue), blockedCard(state, partitions()), tenantsCard(state),
        partitionsCard(state, group), settingsCard(state))),
  );
}
