// Views are functions from the state to elements. A string only ever becomes a text node or an
// attribute's value, and the page's policy forbids the ways of making markup from one.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes ?? {}))
    if (value !== false && value != null) element.setAttribute(name, value);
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

// Makes `shown` like `wanted`. What is the same stays, and with it focus, selection and scrolling.
export function patch(shown, wanted) {
  if (shown.nodeName !== wanted.nodeName) return shown.replaceWith(wanted);
  if (shown.nodeType === Node.TEXT_NODE) {
    if (shown.data !== wanted.data) shown.data = wanted.data;
    return;
  }
  for (const name of shown.getAttributeNames())
    if (!wanted.hasAttribute(name)) shown.removeAttribute(name);
  for (const { name, value } of wanted.attributes)
    if (shown.getAttribute(name) !== value) shown.setAttribute(name, value);
  const old = [...shown.childNodes];
  const fresh = [...wanted.childNodes];
  fresh.forEach((child, i) => (old[i] ? patch(old[i], child) : shown.append(child)));
  old.slice(fresh.length).forEach((child) => child.remove());
  if (shown instanceof HTMLSelectElement) shown.value = shown.dataset.value;
}

export const badge = (kind, text) => html(`span.badge.${kind}`, null, text);
export const note = (...text) => html("p.note", null, text);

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
