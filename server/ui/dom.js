// Views are functions from the state to elements. A string only ever becomes a text node or an
// attribute's value, and the page's policy forbids the ways of making markup from one.

import { sentence } from "./format.js";

const HANDLERS = ["onclick", "oninput", "onsubmit"];

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {})) {
    if (HANDLERS.includes(name)) element[name] = value;
    else if (value !== false && value != null) element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child !== false && child != null));
  return element;
}

// html("td.number.wide", {title}, ...children). Children may be nested arrays, false or null.
export function html(selector, attributes, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = fill(document.createElement(tag), attributes, children);
  element.classList.add(...classes);
  return element;
}

export function svg(tag, attributes, ...children) {
  return fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);
}

// Makes `shown` like `wanted`. What is the same stays, and with it focus, selection, scrolling and what
// has been typed. A field takes its `value` attribute only when that changes.
export function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  const value = wanted.getAttribute("value");
  const revalued = value !== null && value !== shown.getAttribute("value");
  for (const name of shown.getAttributeNames())
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  for (const name of HANDLERS) shown[name] = wanted[name];
  patchChildren(shown, [...wanted.childNodes]);
  if (revalued && shown.value !== value) shown.value = value;
}

// A child with an id is patched only into the one with the same id, so it survives when its neighbours
// come and go. The others are paired in their order.
function patchChildren(shown, fresh) {
  const ids = new Set(fresh.map(({ id }) => id));
  for (const child of [...shown.children]) if (child.id && !ids.has(child.id)) child.remove();
  const old = [...shown.childNodes];
  for (const child of fresh) {
    const twin = child.id ? old.findIndex(({ id }) => id === child.id) : old[0] && !old[0].id ? 0 : -1;
    if (twin < 0) {
      shown.insertBefore(child, old[0] ?? null);
      continue;
    }
    old.splice(0, twin).forEach((passed) => passed.remove());
    patch(old.shift(), child);
  }
  old.forEach((child) => child.remove());
}

export const badge = (kind, text) => html(`span.badge.${kind}`, null, text);
export const note = (...text) => html("p.note", null, text);

// What a user chose. It is isolated, so that right-to-left letters in it cannot reorder its neighbours.
export const given = (text) => html("bdi.given", null, text);

// With a `denial`, which says why, it is disabled.
export function button(label, onclick, { kind, denial, disabled } = {}) {
  const attributes = { type: "button", class: kind, onclick, title: denial, disabled: !!(denial || disabled) };
  return html("button", attributes, label);
}

// A row of buttons of which one is pressed. An option is [value, label].
export function choices(options, chosen, choose) {
  const choice = ([value, label]) =>
    html("button", { type: "button", "aria-pressed": `${value === chosen}`, onclick: () => choose(value) }, label);
  return html("div.choices", null, options.map(choice));
}

// `previous` and `next` turn the page, and are false where there is none.
export function pager(label, previous, next) {
  const turn = (text, onclick) => button(text, onclick || null, { disabled: !onclick });
  return (previous || next) &&
    html("div.pager", null, html("span", null, label), turn("Previous", previous), turn("Next", next));
}

// An error of the API, with its remedy.
export function errorNote({ message, remedy }) {
  return html("p.note.refused", null, sentence(message), remedy && [" ", html("b", null, sentence(remedy))]);
}

// Shows an answer by `view`, or else why there is none.
export function answered(answer, view) {
  if (!answer) return note("Loading…");
  return answer.error ? errorNote(answer.error) : view(answer.value);
}

// A row is [name, value], or false.
export function fields(rows) {
  const row = ([name, value]) => [html("dt", null, name), html("dd", null, value)];
  return html("dl.fields", null, rows.filter(Boolean).map(row));
}

export function card(id, title, tools, ...body) {
  const head = html("div.head", null, html("h2", null, title), html("div.tools", null, tools));
  return html("section.card", { id }, head, body);
}

export function tiles(...pairs) {
  const tile = ([label, value]) => html("div", null, html("dt", null, label), html("dd", null, value));
  return html("dl.tiles", null, pairs.map(tile));
}

// A column is [heading, classes, function from a row to its cell's content].
export function table(columns, rows) {
  const line = (cell) => html("tr", null, columns.map(cell));
  const head = line(([heading, classes]) => html(`th${classes}`, { scope: "col" }, heading));
  const body = rows.map((row) => line(([, classes, of]) => html(`td${classes}`, null, of(row))));
  const parts = [html("thead", null, head), html("tbody", null, body)];
  return html("div.scroll", null, html("table", null, parts));
}
