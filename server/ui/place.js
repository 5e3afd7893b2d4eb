// The page's address. After its # it names a queue, a group, and the conditions of a search among the
// group's messages, so that a link can be passed on.

import { html } from "./dom.js";

// These have the names that the API gives them.
const CONDITIONS = ["text", "key", "key_base64", "seq", "partition", "origin_group"];

export function currentPlace() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  const conditions = [...parameters].filter(([name]) => CONDITIONS.includes(name));
  return { queue: parameters.get("queue"), group: parameters.get("group"), conditions: Object.fromEntries(conditions) };
}

export function addressOf(queue, group, conditions) {
  return `#${new URLSearchParams({ queue, ...(group && { group }), ...conditions })}`;
}

export const queueLink = (queue) => html("a", { href: addressOf(queue) }, queue);
