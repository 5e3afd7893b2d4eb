// The page's state: what the node has said, and what the user has chosen. Any change renders it all.

import { denial, get, getStats, pause, unanswered } from "./api.js";
import { clusterCards } from "./cluster.js";
import { closeDialogs, report } from "./dialog.js";
import { badge, html, patch } from "./dom.js";
import { clock, count, sentence } from "./format.js";
import { History } from "./history.js";
import { addressOf, currentPlace } from "./place.js";
import { queuePage } from "./queue.js";
import { queuesCard, trafficCard } from "./queues.js";
import { Visit } from "./visit.js";

const POLL_MS = 2000;
const SHOWN_PROBLEMS = 4;

const state = {
  history: new History(),
  identity: null, // the node that serves the page, the key, and its rights to the whole cluster
  nodeTime: 0,
  failure: null, // of the last survey
  cluster: null,
  clusterError: null,
  ring: null,
  place: {}, // what the address names
  visit: null, // to that place, if it is a queue that exists
  filter: "",
  sort: "name",
  page: 0,
  order: "node",
  pointed: null,
  lit: null, // the node under the pointer
  choose,
};

// ---- Showing

// A ring change among nodes that are all up is not healthy either, but is no cause for alarm.
function verdict({ healthy, changing, nodes }) {
  if (healthy) return ["good", "healthy"];
  return changing && nodes.every((node) => node.up) ? ["busy", "migrating"] : ["bad", "not healthy"];
}

function header() {
  const { cluster, failure, identity } = state;
  const health = failure ? badge("bad", "no answer") : cluster && badge(...verdict(cluster));
  const brand = html("a.brand", { href: "#" }, html("img", { src: "icon.svg", alt: "" }), "shardq");
  const facts = [identity?.key && `key ${identity.key}`, identity && !cluster?.standalone && `as seen from ${identity.node}`];
  const from = facts.filter(Boolean).join(" · ");
  return html("header", null, brand, html("span", { id: "health" }, health), html("small", null, from));
}

function silence({ failure, history, identity, cluster }) {
  const who = identity ? `Node ${identity.node}` : "The node";
  const others = cluster?.nodes.length > 1 && " Every other node serves this page too.";
  return html(
    "div.notice.bad",
    { id: "silence" },
    html("b", null, unanswered({ error: failure }) ? `${who} does not answer.` : `${who} says: ${failure.message}.`),
    failure.remedy && ` ${sentence(failure.remedy)}`,
    history.time > 0 && ` What you see is from ${clock(history.time)}.`,
    " Still trying.",
    others,
  );
}

function notice(kind, sentences) {
  const more = sentences.length - SHOWN_PROBLEMS;
  const shown = [...sentences.slice(0, SHOWN_PROBLEMS), more > 0 && `and ${count(more)} more`];
  const items = shown.map((text) => text && html("li", null, text));
  return sentences.length > 0 && html(`ul.notice.${kind}`, null, items);
}

function notices() {
  const { cluster, failure, place } = state;
  if (failure) return silence(state);
  if (!cluster) return null;
  // A queue's page has its own card for what holds it back.
  return [notice(verdict(cluster)[0], cluster.problems), !place.queue && notice("warning", cluster.warnings)];
}

function overview() {
  const queues = html("div", null, trafficCard(state), queuesCard(state));
  return html("main", { id: "overview" }, html("div.columns", null, queues, html("div", null, clusterCards(state))));
}

function render() {
  const main = state.history.time > 0 && (state.place.queue ? queuePage(state) : overview());
  const attributes = { id: "page", class: state.failure && "stale" };
  const said = html("div.notices", { role: "status" }, notices());
  patch(document.getElementById("page"), html("div", attributes, header(), said, main));
  const trouble = state.failure || state.cluster?.healthy === false;
  document.title = `${trouble ? "(!) " : ""}${state.place.queue ?? state.identity?.node ?? ""} · shardq`;
}

// ---- Asking

// The first call is to a route at the top of /v1, so that the browser sends its login with all others.
async function start() {
  while (!state.identity) {
    const { value, error } = await get(["whoami"]);
    choose({ identity: value, failure: error });
    if (!value) await pause(POLL_MS);
  }
  followQueues();
  followCluster();
}

async function followQueues() {
  for (let surveys = 0; ; surveys++) {
    const { value, error } = await getStats();
    if (value) {
      state.history.add(value, Date.now());
      state.nodeTime = Date.parse(value.now);
      if (!state.visit || !state.history.queues.has(state.place.queue)) enter();
    } else if (!state.failure) {
      state.history.interrupt();
    }
    state.failure = error;
    render();
    // Rates take two surveys. With very many queues, the nodes are asked less often.
    await pause(surveys ? Math.max(POLL_MS, state.history.queues.size / 2) : POLL_MS / 2);
  }
}

async function followCluster() {
  const message = denial(state.identity, "monitor", "*");
  if (message) return choose({ clusterError: { message } });
  for (let drawn; ; await pause(POLL_MS)) {
    const answer = await get(["cluster"]);
    if (unanswered(answer)) continue;
    const { value: cluster, error } = answer;
    const stage = cluster && `${cluster.epoch} ${cluster.changing}`;
    // A node may hear that a change has settled a moment after it has said so.
    if (cluster && (stage !== drawn || (state.ring.former && !cluster.changing))) {
      const { value } = await get(["ring"]);
      if (value) [state.ring, drawn] = [value, stage];
    }
    choose({ cluster, clusterError: error });
  }
}

// ---- Choosing

// Unless the address names a group, the page shows the one with the most stuck keys, or else the one that
// is furthest behind.
function worstGroup({ groups, group }) {
  const stuck = [...groups.values()].filter((each) => each.stuck_keys > 0);
  return stuck.sort((a, b) => b.stuck_keys - a.stuck_keys)[0]?.group ?? group;
}

// A key may have the right to only some groups. If the page has chosen another, it moves to one of those.
async function moveToReadableGroup(visit, { groups }) {
  for (const group of new Set([visit.group, ...groups.keys()])) {
    const { value } = await get(["whoami"], { queue: visit.queue, group });
    if (!value || state.visit !== visit || state.place.group) return;
    if (!value.rights.includes("consume")) continue;
    if (group !== visit.group) location.replace(addressOf(visit.queue, group, state.place.conditions));
    return;
  }
}

function enter() {
  const place = (state.place = currentPlace());
  const known = state.history.queues.get(place.queue);
  const group = known && (place.group ?? worstGroup(known));
  if (state.visit?.queue !== place.queue || state.visit.group !== group) {
    state.visit?.end();
    state.visit = group && new Visit(place.queue, group, () => state.history.queues.get(place.queue), render);
    if (group && !place.group && state.identity.key) moveToReadableGroup(state.visit, known);
  }
  state.visit?.find(place.conditions);
}

function choose(changes) {
  if (Object.entries(changes).every(([name, value]) => state[name] === value)) return;
  Object.assign(state, changes);
  render();
}

addEventListener("hashchange", () => {
  const before = state.place.queue;
  closeDialogs();
  enter();
  render();
  if (state.place.queue === before) return;
  report();
  scrollTo(0, 0);
});

addEventListener("pointermove", ({ target, clientX }) => {
  const box = target.closest?.("[data-plot]")?.getBoundingClientRect();
  const lit = target.closest?.("[data-node]")?.dataset.node ?? null;
  choose({ pointed: box ? (clientX - box.left) / box.width : null, lit });
});

enter();
render();
start();
