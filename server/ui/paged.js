// One page at a time of a list that the API gives by cursor.

import { getPatiently, unanswered } from "./api.js";
import { answered, html, note, pager } from "./dom.js";
import { count } from "./format.js";

export class Paged {
  answer = null; // {value} with the page's rows, or {error}
  loading = false;
  loadedAt = 0;
  #starts = [{ cursor: null, before: 0 }]; // of each page up to the one that is shown
  #next = null;
  #loads = 0;

  // `field` names the list in the API's answer, and `changed` is called when there is more to show.
  constructor({ path, query, field, size, changed }) {
    Object.assign(this, { path, query, field, size, changed });
  }

  // Whether the rows are all that there are.
  get complete() {
    return !this.loading && this.#starts.length === 1 && !this.#next;
  }

  // A search answers after about a second with what it has found, so a page may take several calls.
  // The rows that were shown stay until the first of the new ones arrive.
  async load() {
    const load = ++this.#loads;
    let [rows, cursor] = [[], this.#starts.at(-1).cursor];
    this.loading = true;
    while (this.loading) {
      const answer = await getPatiently(this.path, { ...this.query, count: this.size - rows.length, cursor });
      if (load !== this.#loads) return;
      if (answer.error) {
        this.loading = false;
        // The top of the page already says that the node is silent.
        if (!unanswered(answer) || !this.answer) [this.answer, this.#next] = [answer, null];
      } else {
        rows = rows.concat(answer.value[this.field]);
        this.#next = cursor = answer.value.next;
        this.loading = !!cursor && rows.length < this.size;
        if (rows.length || !this.loading) [this.answer, this.loadedAt] = [{ value: rows }, Date.now()];
      }
      this.changed();
    }
  }

  // Ends a search that is under way.
  stop() {
    this.#loads++;
  }

  // Shows the page's rows by `row`, or says `none` if the whole list is empty.
  list(row, none) {
    const view = (rows) =>
      rows.length ? html("ol.messages", null, rows.map(row)) : note(this.#starts.length > 1 ? "There are no more." : none);
    return [answered(this.answer, view), this.#pager()];
  }

  #pager() {
    const { before } = this.#starts.at(-1);
    const shown = this.answer?.value?.length ?? 0;
    const turn = (starts) => () => {
      [this.#starts, this.#next, this.answer] = [starts, null, null];
      this.load();
      this.changed();
    };
    return pager(shown > 0 && `${count(before + 1)}–${count(before + shown)}`,
      this.#starts.length > 1 && turn(this.#starts.slice(0, -1)),
      !!this.#next && turn([...this.#starts, { cursor: this.#next, before: before + shown }]));
  }
}
