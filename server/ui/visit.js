// What the page knows about the queue and the group that it shows, for as long as it shows them.
// Counts and blocked keys are polled. Messages are loaded only when the user asks or has acted, so
// that they hold still while they are read.

import { denial, get, getPatiently, pause, unanswered } from "./api.js";
import { readOnlyReason } from "./mirrors.js";
import { Paged } from "./paged.js";
import { addressOf } from "./place.js";

const POLL_MS = 2000;
const REDRIVE_POLL_MS = 250;
const MESSAGE_ROWS = 20;
const PREVIEW_BYTES = 300;
const BLOCKED_ROWS = 8;

export class Visit {
  details = null; // the answer of GET /v1/queues/QUEUE
  identity = null; // the key and its rights here
  conditions = {};
  messages = null; // a Paged, if the key may read them
  blocked = null;
  #elsewhere = new Map(); // identities for other queues
  #ended = false;

  // `surveyed` gives the queue as the last survey had it. `changed` is called when there is something new to show.
  constructor(queue, group, surveyed, changed) {
    Object.assign(this, { queue, group, surveyed, changed, path: ["queues", queue] });
    this.#followDetails();
    this.#followBlocked();
  }

  end() {
    this.#ended = true;
    this.messages?.stop();
  }

  // A copy keeps no index of its keys, so it is not asked for the blocked ones.
  get isCopy() {
    return !!this.surveyed()?.isCopy;
  }

  get readOnly() {
    return readOnlyReason(this.surveyed());
  }

  denial(right) {
    return denial(this.identity, right, right === "consume" ? `${this.queue}/${this.group}` : this.queue);
  }

  // A redrive needs `admin` here, and `produce` on each queue that the messages return to.
  redriveDenial(targets) {
    const there = (queue) => denial(this.#identityFor(queue), "produce", queue);
    return this.denial("admin") ?? targets.map(there).find(Boolean);
  }

  // Asks for the key's rights to these queues, unless they are known.
  async learnRights(queues) {
    const learn = async (queue) => {
      if (!this.#elsewhere.has(queue)) this.#elsewhere.set(queue, get(["whoami"], { queue }));
      const { value } = await this.#elsewhere.get(queue);
      if (value) this.#elsewhere.set(queue, { value });
      else this.#elsewhere.delete(queue);
    };
    await Promise.all(queues.map(learn));
  }

  #identityFor(queue) {
    const known = this.#elsewhere.get(queue);
    if (!known) this.learnRights([queue]).then(() => this.#elsewhere.has(queue) && this.changed());
    return known?.value;
  }

  // Goes to the address of a search. The same search again only refreshes it.
  go(conditions) {
    const address = addressOf(this.queue, this.group, conditions);
    if (location.hash === address) this.find(conditions);
    else location.hash = address;
  }

  find(conditions) {
    this.conditions = conditions;
    this.messages?.stop();
    this.messages = this.#paged("messages", "messages", MESSAGE_ROWS, { ...conditions, max_body: PREVIEW_BYTES });
    this.messages?.load();
    this.changed();
  }

  // Loads everything again after an act. Redriven messages leave in the background, so the list of
  // messages is loaded once more when they have gone.
  async refresh() {
    this.blocked?.load();
    await this.#loadDetails();
    this.messages?.load();
    if (!this.details?.value?.redriving) return;
    for (let wait = REDRIVE_POLL_MS; !this.#ended && this.details.value?.redriving; wait *= 2) {
      await pause(Math.min(wait, POLL_MS));
      await this.#loadDetails();
    }
    if (!this.#ended) this.messages?.load();
  }

  #paged(route, field, size, conditions) {
    if (this.denial("consume")) return null;
    const query = { group: this.group, ...conditions };
    return new Paged({ path: [...this.path, route], query, field, size, changed: this.changed });
  }

  async #loadDetails() {
    const answer = await getPatiently(this.path, { group: this.group });
    if (!unanswered(answer) || !this.details) this.details = answer;
    this.changed();
  }

  async #followDetails() {
    for (; !this.#ended; await pause(POLL_MS)) if (!document.hidden) await this.#loadDetails();
  }

  // A slow question is asked less often, because finding blocked keys may read a whole backlog. The
  // list also holds still while some of the page's text is selected.
  async #followBlocked() {
    while (!this.#ended && !this.identity) {
      this.identity = (await get(["whoami"], { queue: this.queue, group: this.group })).value;
      if (!this.identity) await pause(POLL_MS);
    }
    if (this.#ended) return;
    this.blocked = this.#paged("blocked", "keys", BLOCKED_ROWS);
    this.find(this.conditions);
    while (!this.#ended && this.blocked) {
      const began = performance.now();
      const due = !this.blocked.answer || (!document.hidden && getSelection().isCollapsed);
      if (due && !this.isCopy) await this.blocked.load();
      await pause(Math.max(POLL_MS, 10 * (performance.now() - began)));
    }
  }
}
