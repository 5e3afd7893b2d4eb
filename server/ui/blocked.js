// A group's blocked keys in all partitions, the worst first.

import { skipButton } from "./acts.js";
import { keyOf, textOf } from "./bytes.js";
import { badge, button, card, given, html, note } from "./dom.js";
import { duration, plural } from "./format.js";
import { openMessage } from "./message.js";

function row(visit, blocked, partitions) {
  const { seq, partition, deliveries, waiting, reason, stuck, free_in: freeIn } = blocked;
  const [key, holder, lastNack] = ["key", "holder", "last_nack"].map((name) => textOf(blocked, name));
  const state = reason === "dead_letter_queue_missing" ? "dead-letter queue missing" : reason.replaceAll("_", " ");
  const facts = [
    html("span.name", null, key ? given(key) : html("i", null, "no key")),
    badge(stuck ? "bad" : "plain", state),
    html("span", null, `#${seq}`, partitions > 1 && ` in partition ${partition}`),
    deliveries > 0 && html("span", null, `tried ${deliveries > 1 ? plural(deliveries, "time") : "once"}`),
    html("span", null, `${plural(waiting, "message")} waiting`),
    freeIn > 0 && html("span", null, `for ${duration(1000 * freeIn)}`, reason === "leased" && !!holder && [" by ", given(holder)]),
  ];
  const buttons = [
    button("Read", () => openMessage(visit, blocked)),
    skipButton(visit, "Skip", { seq, partition }, { ...keyOf(blocked), waiting }),
  ];
  return html("li", null,
    html("div.facts", null, facts),
    html("div.buttons", null, buttons),
    lastNack !== "" && html("div.reason", null, given(lastNack)));
}

export function blockedCard(visit, { partitions }) {
  const { blocked } = visit;
  if (visit.isCopy) return null;
  if (!blocked) return visit.identity && card("blocked", "Blocked keys", null, note(visit.denial("consume")));
  const order = blocked.answer?.value?.length > 1 && html("small", null, "the worst first");
  return card("blocked", "Blocked keys", order, blocked.list((key) => row(visit, key, partitions), "No key is blocked."));
}
