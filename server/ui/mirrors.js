// A queue's mirrors, and the queue as a mirror's copy: badges for its name, and a card for its page.

import { badge, card, fields, given, html } from "./dom.js";
import { duration, plural, sentence, size } from "./format.js";

const TITLES = { filling: "not whole yet", behind: "far behind" };

const titleOf = ({ state }) => TITLES[state] ?? state.replaceAll("_", " ");
const kindOf = ({ state, trouble }) => (trouble ? "bad" : ["filling", "switching"].includes(state) ? "busy" : "plain");
const lagOf = ({ lag_messages: messages, lag }) => `${plural(messages, "message")}, ${lag ? duration(1000 * lag) : "0s"}`;

// Why the queue refuses every change, or null if it does not.
export function readOnlyReason(queue) {
  if (queue?.isCopy) return "This is a mirror's copy. It can only be read until it is promoted.";
  return queue?.handedOver ? "This queue has been handed over to its copy, and can only be read." : null;
}

export function mirrorBadges({ isCopy, handedOver, copy, mirrors }) {
  const troubled = new Set(mirrors.filter(({ trouble }) => trouble).map(titleOf));
  return [
    isCopy && (copy && copy.state !== "following" ? badge(kindOf(copy), `copy: ${titleOf(copy)}`) : badge("plain", "copy")),
    [...troubled].map((title) => badge("bad", `mirror ${title}`)),
    handedOver ? badge("warning", "handed over") : mirrors.length > 0 && !troubled.size && badge("plain", "mirrored"),
  ];
}

function section(name, each, rows) {
  const { state, description, remedy, trouble } = each;
  const usual = state === "following";
  return html("div", null,
    html("p.name", null, html("b", null, name), " ", !usual && badge(kindOf(each), titleOf(each))),
    fields(rows),
    !usual && html(trouble ? "p.note.refused" : "p.note", null, sentence(description), remedy && ` ${sentence(remedy)}`));
}

function copySection(copy) {
  const { state, forced, silent } = copy;
  return section("This copy", copy, [
    state !== "promoted" && ["Lag", [silent > 0 && "at least ", lagOf(copy)]],
    forced && ["Forced at a lag of", lagOf(copy)],
    silent > 0 && ["Last heard", `${duration(1000 * silent)} ago`],
  ]);
}

function mirrorSection(mirror, partitions) {
  const { name, lag, kept_bytes: kept, keep_bytes: keep, fullest_percent: fullest } = mirror;
  return section(given(name), mirror, lag === null ? [] : [
    ["Lag", lagOf(mirror)],
    ["Kept for it", `${size(kept)} of ${size(keep)}`],
    partitions > 1 && fullest > 0 && ["Fullest partition", `${fullest}% of its part`],
  ]);
}

export function mirrorsCard({ copy, mirrors, partitions }) {
  return (!!copy || mirrors.length > 0) &&
    card("mirrors", "Mirroring", null, copy && copySection(copy), mirrors.map((each) => mirrorSection(each, partitions)));
}
