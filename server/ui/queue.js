// One queue, for one of its groups: stats, blocked keys, messages, groups, partitions and settings.

import { cancelRedriveButton, pauseButton, purgeButton, redriveButton, sendButton } from "./acts.js";
import { blockedCard } from "./blocked.js";
import { textOf } from "./bytes.js";
import { answered, badge, card, errorNote, fields, given, html, note, table } from "./dom.js";
import { count, duration, plural, size } from "./format.js";
import { messagesCard } from "./messages.js";
import { mirrorsCard } from "./mirrors.js";
import { addressOf, queueLink } from "./place.js";
import { plots } from "./plot.js";
import { queueBadges, statTiles } from "./queues.js";

const SHOWN_TENANTS = 5;

function groupsCard(visit, queue) {
  const view = ({ groups, paused_groups: paused }) => {
    const stats = (group) => queue.groups.get(group) ?? {};
    const name = (group) => [
      group === visit.group ? html("b", null, group) : html("a", { href: addressOf(visit.queue, group) }, group),
      stats(group).stuck_keys > 0 && badge("bad", plural(stats(group).stuck_keys, "stuck key")),
      paused.includes(group) && badge("warning", "paused"),
    ];
    const acts = (group) =>
      html("div.buttons", null, pauseButton(visit, paused.includes(group), group), purgeButton(visit, stats(group).depth, group));
    const columns = [["Group", ".name", name], ["Depth", ".number", (group) => count(stats(group).depth)], ["", "", acts]];
    return table(columns, groups);
  };
  return card("groups", "Groups", null, answered(visit.details, view));
}

function partitionsCard({ details }) {
  const columns = [
    ["#", "", (partition) => `${partition.index}`],
    ["Owner", ".name", (partition) => partition.owner],
    ["Term", ".number", (partition) => count(partition.term)],
    ["Tail", ".number", (partition) => count(partition.tail)],
    ["Pointer", ".number", (partition) => count(partition.pointer)],
    ["Depth", ".number", (partition) => count(partition.depth)],
  ];
  const damage = ({ index, damaged }) =>
    damaged.map(({ first, last }) =>
      html("p.note.refused", null, `Messages ${first} to ${last} of partition ${index} have no intact copy.`));
  const view = ({ partitions }) => {
    const rows = partitions.map((partition, index) => ({ ...partition, index }));
    return [table(columns, rows), rows.map(damage)];
  };
  return card("partitions", "Partitions", null, answered(details, view));
}

function limitsCard({ details }, { holds }) {
  const { settings, stored_bytes: stored } = details?.value ?? {};
  const held = ({ limit, cause, remedy }) =>
    html("p.note.refused", null, html("b", null, `Held back by ${limit}: `), `${cause}; ${remedy}.`);
  const bytes = settings?.max_bytes > 0 && stored != null && note(`It stores ${size(stored)} of ${size(settings.max_bytes)}.`);
  return (bytes || holds.length > 0) && card("limits", "Limits", null, holds.map(held), bytes);
}

function tenantsCard({ details }) {
  const tenants = details?.value?.tenants ?? [];
  const columns = [
    ["Tenant", ".name", (tenant) => (textOf(tenant, "name") ? given(textOf(tenant, "name")) : html("i", null, "no key"))],
    ["Enqueued", ".number", (tenant) => count(tenant.enqueued)],
    ["Delivered", ".number", (tenant) => count(tenant.delivered)],
  ];
  return tenants.length > 0 && card("tenants", "Busiest tenants", null,
    table(columns, tenants.slice(0, SHOWN_TENANTS)), note("Messages in about the last minute."));
}

// The settings that the page has words for. The card lists any other under its own name.
const WORDED_SETTINGS = ["partitions", "unordered", "stripe", "lease", "max_deliveries", "dead_letter",
  "dedup_window", "ttl", "retain", "delay", "rate", "max_bytes", "fair", "tenant_rate", "tenant_leases"];

function settingsCard({ details }) {
  const span = (seconds) => (seconds ? duration(1000 * seconds) : "none");
  const view = ({ settings }) =>
    fields([
      ["Order", settings.unordered ? "none" : "per key"],
      ["Lease", span(settings.lease)],
      ["Deliveries", settings.max_deliveries ? `at most ${settings.max_deliveries}` : "no limit"],
      ["Dead letters to", settings.dead_letter ? queueLink(settings.dead_letter) : "none"],
      ["Dedup window", span(settings.dedup_window)],
      ["Time to live", span(settings.ttl)],
      ["Retain", span(settings.retain)],
      ["Delay", span(settings.delay)],
      ["Rate limit", settings.rate ? `${count(settings.rate)} per second` : "none"],
      ["Size limit", settings.max_bytes ? size(settings.max_bytes) : "none"],
      ["Tenants", settings.fair ? "served in turn" : "served in the order of their messages"],
      ["Tenant rate", settings.tenant_rate ? `${count(settings.tenant_rate)} per second` : "no limit"],
      ["Tenant leases", settings.tenant_leases ? `at most ${count(settings.tenant_leases)}` : "no limit"],
      ["Stripe", settings.stripe ? plural(settings.stripe, "shard") : "all shards"],
      ...Object.keys(settings).filter((name) => !WORDED_SETTINGS.includes(name))
        .map((name) => [name, String(settings[name])]),
    ]);
  return card("settings", "Settings", null, answered(details, view));
}

function groupChooser(visit, queue) {
  const groups = [...queue.groups.keys()];
  const option = (value) => html("option", { value, selected: value === visit.group }, value);
  const oninput = ({ target }) => (location.hash = addressOf(visit.queue, target.value, visit.conditions));
  return groups.length > 1 &&
    html("label", { id: "group" }, "Group ", html("select", { value: visit.group, oninput }, groups.map(option)));
}

function queueActs(visit, queue) {
  const details = visit.details?.value;
  if (!details) return null;
  const origins = (visit.messages?.answer?.value ?? []).flatMap(({ origin }) => origin?.queue ?? []);
  const targets = [...new Set([...queue.sources, ...origins])];
  return [
    sendButton(visit),
    details.redriving > 0
      ? cancelRedriveButton(visit)
      : targets.length > 0 && redriveButton(visit, "Redrive all", {}, targets, details.depth),
    pauseButton(visit, details.paused),
    purgeButton(visit, queue.depth),
  ];
}

// A phone shows no tooltips, so the page also says in words why buttons are disabled or missing.
function rightsNote(visit, { sources }) {
  if (visit.readOnly) return html("p.note", { id: "rights" }, visit.readOnly);
  if (!visit.identity) return null;
  const because = (denial, consequence) => denial && `${denial} So it cannot ${consequence}.`;
  const reasons = [
    because(visit.denial("produce"), "send"),
    because(visit.denial("admin"), "skip, redrive, pause or purge") ?? because(visit.redriveDenial(sources), "redrive there"),
  ].filter(Boolean);
  return reasons.length > 0 && html("p.note", { id: "rights" }, reasons.join(" "));
}

export function queuePage(state) {
  const { visit, place, history } = state;
  const queue = history.queues.get(place.queue);
  const redriving = visit?.details?.value?.redriving;
  const title = [
    html("a", { href: "#" }, "Queues"), " / ", given(place.queue),
    queue && queueBadges(queue), redriving > 0 && badge("busy", `${count(redriving)} to redrive`),
  ];
  if (!queue || !visit) {
    const why = queue ? "No owner of its partitions has answered yet" : "There is no such queue, or the key may not see it";
    return html("main", { id: "missing" }, card("queue", title, null, errorNote({ message: why })));
  }
  const stats = queue.groups.get(visit.group) ?? { points: [] };
  return html(
    "main",
    { id: `queue/${visit.queue}/${visit.group}` },
    card("queue", title, [groupChooser(visit, queue), queueActs(visit, queue)],
      rightsNote(visit, queue), statTiles(stats), plots(stats.points, state)),
    html("div.columns", null,
      html("div", null, blockedCard(visit, queue), messagesCard(visit, queue, state.nodeTime)),
      html("div", null, mirrorsCard(queue), limitsCard(visit, queue), groupsCard(visit, queue), tenantsCard(visit),
        partitionsCard(visit), settingsCard(visit))),
  );
}
