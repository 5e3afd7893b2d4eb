// The page's state: what the node has said, and what the user has chosen. Any change renders it all.

import { clusterCards } from "./cluster.js";
import { badge, html, patch } from "./dom.js";
import { clock, count } from "./format.js";
import { History } from "./history.js";
import { queuePage } from "./queue.js";
import { queuesCard, trafficCard } from "./queues.js";

const POLL_MS = 2000;
const FETCH_TIMEOUT_MS = 6000;
const SHOWN_PROBLEMS = 4;

const state = {
  history: new History(),
  node: null, // the id of the one that served the page
  nodeTime: 0,
  failure: null, // of the last survey
  cluster: null,
  clusterError: null,
  rings: null,
  place: {}, // the queue, group and partition that the address names
  answers: {}, // about that place, by topic
  filter: "",
  sort: "name",
  page: 0,
  order: "node",
  pointed: null,
  lit: null, // the node under the pointer
};

// ---- Showing

// A ring change among nodes that are all up is not healthy either, but is no cause for alarm.
function verdict({ healthy, changing, nodes }) {
  if (healthy) return ["good", "healthy"];
  return changing && nodes.every((node) => node.up) ? ["busy", "migrating"] : ["bad", "not healthy"];
}

function header() {
  const { cluster, failure, node } = state;
  const health = failure ? badge("bad", "no answer") : cluster && badge(...verdict(cluster));
  const brand = html("a.brand", { href: "#" }, html("img", { src: "icon.svg", alt: "" }), "shardq");
  const from = node && !cluster?.standalone && `as seen from ${node}`;
  return html("header", null, brand, html("span", { id: "health" }, health), html("small", null, from));
}

function silence({ failure, history, node, cluster }) {
  const who = node ? `Node ${node}` : "The node";
  const others = cluster?.nodes.length > 1 && " Every other node serves this page too.";
  return html(
    "div.notice.bad",
    { id: "silence" },
    html("b", null, failure.status ? `${who} says: ${failure.error}.` : `${who} does not answer.`),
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
  const { cluster, failure } = state;
  if (failure) return silence(state);
  return cluster && [notice(verdict(cluster)[0], cluster.problems), notice("warning", cluster.warnings)];
}

function overview() {
  const queues = html("div", null, trafficCard(state), queuesCard(state));
  return html("main", null, html("div.columns", null, queues, html("div", null, clusterCards(state))));
}

function render() {
  const main = state.history.time > 0 && (state.place.queue ? queuePage(state) : overview());
  const attributes = { id: "page", class: state.failure && "stale" };
  const said = html("div.notices", { role: "status" }, notices());
  patch(document.getElementById("page"), html("div", attributes, header(), said, main));
  const trouble = state.failure || state.cluster?.healthy === false;
  document.title = `${trouble ? "(!) " : ""}${state.place.queue ?? state.node ?? ""} · shardq`;
}

// ---- Asking

// Gives {value}, or {error} with the HTTP status if there was one.
async function ask(topic, parameters = {}) {
  try {
    // Not a relative address, which would take over a user name from the page's, and be refused.
    const url = new URL(`api/${topic}`, location.origin + location.pathname);
    url.search = new URLSearchParams(parameters);
    const response = await fetch(url, { signal: AbortSignal.timeout(FETCH_TIMEOUT_MS) });
    if (response.ok) return { value: await response.json() };
    return { status: response.status, error: (await response.text()).trim() };
  } catch {
    return { error: "The node does not answer." };
  }
}

const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

async function followQueues() {
  for (let surveys = 0; ; surveys++) {
    const answer = await ask("queues");
    if (answer.value) {
      state.history.add(answer.value, Date.now());
      state.node = answer.value.nodes[0].id;
      state.nodeTime = answer.value.now_ms;
      if (!state.place.group) enter();
    } else if (!state.failure) {
      state.history.interrupt();
    }
    state.failure = answer.value ? null : answer;
    render();
    // Rates take two surveys. With very many queues, the nodes are asked less often.
    await pause(surveys ? Math.max(POLL_MS, state.history.queues.size / 2) : POLL_MS / 2);
  }
}

async function followCluster() {
  for (let drawn; ; await pause(POLL_MS)) {
    const { value: [cluster] = [], status, error } = await ask("get_cluster");
    if (!cluster && !status) continue;
    const stage = cluster && `${cluster.epoch} ${cluster.changing}`;
    // A node may hear that a change has settled a moment after it has said so.
    if (cluster && (stage !== drawn || (state.rings.former && !cluster.changing))) {
      const { value } = await ask("rings");
      if (value) [state.rings, drawn] = [value, stage];
    }
    [state.cluster, state.clusterError] = [cluster, error];
    render();
  }
}

// A slow question is asked less often, because finding blocked keys may read a whole backlog.
async function followPlace(place, topic) {
  for (let wait = 0; state.place === place; await pause(wait)) {
    wait = POLL_MS;
    if (document.hidden) continue;
    const began = performance.now();
    const answer = await ask(topic, place);
    if (state.place !== place) return;
    if (answer.value || answer.status || !state.answers[topic]) state.answers[topic] = answer;
    if (topic === "list_blocked") wait = Math.max(wait, 10 * (performance.now() - began));
    render();
  }
}

// ---- Choosing

function enter() {
  const { queue, group, partition = "0" } = Object.fromEntries(new URLSearchParams(location.hash.slice(1)));
  const known = state.history.queues.get(queue);
  state.place = { queue, group: group ?? known?.group, partition };
  state.answers = {};
  if (known && state.place.group)
    for (const topic of ["lookup", "describe", "peek", "list_blocked"]) followPlace(state.place, topic);
}

function choose(changes) {
  if (Object.entries(changes).every(([name, value]) => state[name] === value)) return;
  Object.assign(state, changes);
  render();
}

addEventListener("hashchange", () => {
  enter();
  render();
});

addEventListener("click", ({ target }) => {
  const { name, value } = target.closest("button") ?? {};
  if (name === "sort") choose({ sort: value, page: 0 });
  if (name === "page") choose({ page: Number(value) });
  if (name === "order") choose({ order: value });
});

addEventListener("input", ({ target: { name, value } }) => {
  if (name === "filter") choose({ filter: value, page: 0 });
  else location.hash = new URLSearchParams({ ...state.place, [name]: value });
});

addEventListener("pointermove", ({ target, clientX }) => {
  const box = target.closest?.("[data-plot]")?.getBoundingClientRect();
  const lit = target.closest?.("[data-node]")?.dataset.node ?? null;
  choose({ pointed: box ? (clientX - box.left) / box.width : null, lit });
});

enter();
render();
followQueues();
followCluster();
