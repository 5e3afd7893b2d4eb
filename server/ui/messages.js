// The messages that a group is not done with, in all partitions: a search, and a page of what it finds.

import { redriveButton, skipButton } from "./acts.js";
import { bytesOf, isBinary, textOf } from "./bytes.js";
import { badge, button, card, given, html, note } from "./dom.js";
import { clock, duration, size } from "./format.js";
import { death, openMessage, reasonOf } from "./message.js";

// A key and a text are taken as they are typed. A seq_id may be pasted as the page shows it, with its #.
function conditionsOf(form, before) {
  const { text, key, seq = "", partition = "", origin_group: group = "" } = Object.fromEntries(new FormData(form));
  const sameBinaryKey = before.key_base64 && key === textOf(before, "key");
  const typed = {
    text,
    ...(sameBinaryKey ? { key_base64: before.key_base64 } : { key }),
    seq: seq.replace(/[#,\s]/g, ""),
    partition,
    origin_group: group.trim(),
  };
  return Object.fromEntries(Object.entries(typed).filter(([, value]) => value !== ""));
}

function searchForm(visit, partitions, dead) {
  const { conditions } = visit;
  const field = (name, label, value = conditions[name] ?? "") =>
    html("input", { id: `search-${name}`, name, value, placeholder: label, "aria-label": label,
      autocomplete: "off", autocapitalize: "off", spellcheck: "false" });
  const chosen = conditions.partition ?? "";
  const option = (value, label) => html("option", { value, selected: value === chosen }, label);
  const onsubmit = (event) => {
    event.preventDefault();
    visit.go(conditionsOf(event.target, conditions));
  };
  const clear = ({ target }) => {
    target.form.reset();
    visit.go({});
  };
  return html("form.search", { id: "search", role: "search", onsubmit },
    field("text", dead ? "Text in a body, header or reason" : "Text in a body or header"),
    field("key", "Key", conditions.key ?? textOf(conditions, "key")),
    field("seq", "Seq"),
    (dead || "origin_group" in conditions) && field("origin_group", "Failing group"),
    partitions > 1 &&
      html("select", { id: "search-partition", name: "partition", value: chosen, "aria-label": "Partition" },
        option("", "All partitions"), Array.from({ length: partitions }, (_, i) => option(`${i}`, `Partition ${i}`))),
    html("button", { type: "submit" }, "Search"),
    Object.keys(conditions).length > 0 && button("Clear", clear));
}

function row(visit, message, partitions, now) {
  const { seq, partition, origin, deliveries, enqueued_at: time } = message;
  const [key, reason] = [textOf(message, "key"), reasonOf(message)];
  const facts = [
    html("b", null, `#${seq}`),
    partitions > 1 && html("span", null, `partition ${partition}`),
    key !== "" && html("span", null, "key ", given(key)),
    html("span", { title: time }, `${duration(Math.max(1000, now - Date.parse(time)))} old`),
    html("span", null, size(message.size ?? bytesOf(message, "body").length), isBinary(message, "body") && ", binary"),
    deliveries > 0 && badge("plain", deliveries > 1 ? `delivered ${deliveries} times` : "delivered once"),
    origin && html("span", null, death(origin)),
  ];
  const buttons = [
    button("Read", () => openMessage(visit, message)),
    origin && redriveButton(visit, "Redrive", { seq, partition }, [origin.queue]),
  ];
  return html("li", null,
    html("div.facts", null, facts),
    html("div.buttons", null, buttons),
    reason !== "" && html("div.reason", null, given(reason)),
    html("pre.preview", null, textOf(message, "body")));
}

// What can be done with all that a search matches. A seq_id names one message, which has its own buttons.
function bulkActs(visit, messages, sources) {
  const { conditions } = visit;
  if (!messages.length || "seq" in conditions || !Object.keys(conditions).some((name) => name !== "partition")) return null;
  const count = visit.messages.complete ? messages.length : null;
  const origins = [...new Set(messages.flatMap(({ origin }) => origin?.queue ?? []))];
  return [
    skipButton(visit, "Skip all matches", conditions, { count }),
    origins.length > 0 && redriveButton(visit, "Redrive all matches", conditions, count ? origins : [...origins, ...sources], count),
  ];
}

export function messagesCard(visit, { partitions, sources }, now) {
  const { messages, conditions } = visit;
  const shown = messages?.answer?.value ?? [];
  const dead = sources.length > 0 || shown.some(({ origin }) => origin);
  const title = sources.length > 0 ? "Dead letters" : "Messages";
  if (!messages) return card("messages", title, null, note(visit.identity ? visit.denial("consume") : "Loading…"));
  const searching = Object.keys(conditions).length > 0;
  const none = searching ? `No message that the group ${visit.group} still has matches.` : "There are no messages.";
  const refresh = () => {
    messages.load();
    visit.changed();
  };
  const tools = [
    html("small", null, messages.loading ? "Looking…" : messages.loadedAt > 0 && `as of ${clock(messages.loadedAt)}`),
    button("Refresh", refresh),
    bulkActs(visit, shown, sources),
  ];
  return card("messages", title, tools, searchForm(visit, partitions, dead),
    messages.list((message) => row(visit, message, partitions, now), none));
}
