// All that the page can change. Each function gives a button, which is disabled if the key lacks the
// right, and otherwise opens a confirmation that says what will happen (see confirmAct).
// A queue that refuses every change gets no button at all.

import { post } from "./api.js";
import { textOf } from "./bytes.js";
import { confirmAct } from "./dialog.js";
import { button, given, html } from "./dom.js";
import { plural } from "./format.js";

const FOR_GOOD = "This cannot be undone, unless the queue retains its messages for a seek.";

const named = (name) => html("b", null, name);

function offer(visit, label, denial, describe) {
  return !visit.readOnly && button(label, () => confirmAct(describe(), () => visit.refresh()), { denial });
}

// An address has only text, but a request's body has numbers.
function selectorOf({ seq, partition, ...others }) {
  return { ...others, seq: seq && Number(seq), partition: partition && Number(partition) };
}

// Words for the messages that the conditions match: "every message with the key K in partition 3".
function matching(noun, conditions) {
  const { seq, partition, text, origin_group: group } = conditions;
  const keyed = "key" in conditions || "key_base64" in conditions;
  const key = textOf(conditions, "key");
  return [
    seq ? [`${noun} `, named(`#${seq}`)] : named(`every ${noun}`),
    partition != null && ` in partition ${partition}`,
    keyed && (key ? [" with the key ", given(key)] : " without a key"),
    !!group && [" that the group ", named(group), " failed"],
    !!text && [group ? " and that contains " : " that contains ", given(textOf(conditions, "text"))],
  ];
}

const found = (count) => count != null && `That was ${plural(count, "message")} when the page last looked.`;

// `about` has the number of messages that match, or else the one message's key and how many wait behind it.
export function skipButton(visit, label, conditions, about = {}) {
  const { queue, group } = visit;
  const one = !!conditions.seq;
  const key = textOf(about, "key");
  const keyed = "key" in conditions || "key_base64" in conditions;
  return offer(visit, label, visit.denial("admin"), () => ({
    title: one ? "Skip this message?" : "Skip all these messages?",
    says: [
      ["The group ", named(group), " of ", named(queue), " gives up ", matching("message", conditions),
        !!key && [", whose key is ", given(key)], ". Other groups are not affected."],
      found(about.count),
      about.waiting > 0 && `That frees the key, which has ${plural(about.waiting, "message")} waiting.`,
      `What is skipped is not delivered to the group again, and does not become a dead letter. ${FOR_GOOD}`,
    ],
    verb: "Skip",
    destroys: true,
    run: () => post([...visit.path, "skip"], { ...selectorOf(conditions), group, all: keyed || undefined }),
    done: ({ skipped }) =>
      skipped ? ["good", `Skipped ${plural(skipped, "message")} of ${queue}.`]
        : ["warning", "Nothing was skipped: the group was already done with it."],
  }));
}

// `targets` are the queues that the dead letters are known to have come from.
export function redriveButton(visit, label, conditions, targets, count) {
  const one = !!conditions.seq;
  const home = one && targets.length === 1 ? named(targets[0]) : "the queue that it came from";
  return offer(visit, label, visit.redriveDenial(targets), () => ({
    title: one ? "Redrive this dead letter?" : "Redrive all these dead letters?",
    says: [
      ["From ", named(visit.queue), ", ", matching("dead letter", conditions), " moves to the end of ", home, "."],
      found(count),
      "Only the group that failed it gets it again, with no deliveries counted. " +
        "It stays here if it is leased, or if its queue or group no longer exists.",
    ],
    verb: "Redrive",
    run: () => post([...visit.path, "redrive"], selectorOf(conditions)),
    done: ({ redriving }) =>
      redriving ? ["good", `Sending ${plural(redriving, "dead letter")} back from ${visit.queue}.`]
        : ["warning", "Nothing was redriven: no dead letter that can return matches."],
  }));
}

export function cancelRedriveButton(visit) {
  return offer(visit, "Stop redrive", visit.denial("admin"), () => ({
    title: "Stop the redrive?",
    says: [["The dead letters that have not left ", named(visit.queue), " stay in it. The others are not called back."]],
    verb: "Stop redrive",
    repeatable: true,
    run: () => post([...visit.path, "redrive", "cancel"]),
    done: () => ["good", `No redrive of ${visit.queue} is under way.`],
  }));
}

// The buttons for the whole queue stand beside the choice of a group, so their labels say "queue".
const scoped = (verb, group) => (group ? verb : `${verb} queue`);

// Without a `group`, it is for the whole queue.
export function pauseButton(visit, paused, group) {
  const { queue } = visit;
  const verb = paused ? "Resume" : "Pause";
  const what = group ? `the group ${group} of ${queue}` : queue;
  const whom = group ? ["the group ", named(group)] : "any group";
  const { settings, paused: whole } = visit.details.value;
  const pausing = [
    [named(queue), " hands no messages to ", whom, " until you resume it. It still takes new ones, ",
      "and those that are leased can still be acked."],
    settings.ttl > 0 && "The queue has a time to live, so messages go on expiring while they are held back.",
  ];
  const resuming = [
    [named(queue), " hands messages to ", group ? whom : "every group that is not itself paused",
      group && whole ? " again, once the queue too is resumed." : " again."],
  ];
  return offer(visit, scoped(verb, group), visit.denial("admin"), () => ({
    title: `${verb} ${what}?`,
    says: paused ? resuming : pausing,
    verb,
    repeatable: true,
    run: () => post([...visit.path, verb.toLowerCase()], group ? { group } : {}),
    done: () => ["good", `${verb}d ${what}.`],
  }));
}

// Without a `group`, it is for every group. `depth` is that of the group that is furthest behind.
export function purgeButton(visit, depth, group) {
  const { queue } = visit;
  return offer(visit, scoped("Purge", group), visit.denial("admin"), () => ({
    title: group ? `Purge the group ${group} of ${queue}?` : `Purge ${queue}?`,
    says: [
      [group ? ["The group ", named(group)] : named("Every group"), " of ", named(queue), " gives up ",
        named("every message"), " in all partitions, leased and delayed ones too.",
        !!group && " Other groups are not affected."],
      found(depth),
      `None of them becomes a dead letter. ${FOR_GOOD}`,
    ],
    verb: "Purge",
    destroys: true,
    run: () => post([...visit.path, "purge"], { group }),
    done: ({ purged }) => ["good", `Purged ${plural(purged, "message")} of ${queue}.`],
  }));
}

export function sendButton(visit) {
  const { queue } = visit;
  return offer(visit, "Send a test message", visit.denial("produce"), () => {
    // The same message keeps its Idempotency-Key, so sending it again after a lost answer stores it once.
    const attempts = new Map();
    const run = (message) => {
      const content = JSON.stringify(message);
      if (!attempts.has(content)) attempts.set(content, crypto.getRandomValues(new Uint32Array(4)).join("-"));
      return post([...visit.path, "messages"], { messages: [message] }, { "Idempotency-Key": attempts.get(content) });
    };
    return {
      title: `Send a test message to ${queue}?`,
      says: [["It is a real message: every group of ", named(queue), " gets it, and their consumers will act on it."]],
      inputs: () => [
        html("label", null, "Key, if any", html("input", { name: "key", autocomplete: "off", spellcheck: "false" })),
        html("label", null, "Body", html("textarea", { name: "body", rows: 6, spellcheck: "false", autofocus: true })),
      ],
      verb: "Send",
      repeatable: true,
      run,
      done: ({ results: [{ seq, partition }] }) => ["good", `Stored as #${seq} in partition ${partition} of ${queue}.`],
    };
  });
}
