// Lines over time, drawn in a box of 100 by 100 that the style sheet stretches.

import { html, svg } from "./dom.js";
import { clock, compact, duration } from "./format.js";
import { KEPT_MS } from "./history.js";

const STEP_MS = 30 * 1000; // by which the large plots widen

// The time that there is something to show for, in whole steps.
export function spanOf(history, step = 1) {
  const known = history.time - (history.total.points[0]?.time ?? history.time);
  const width = Math.min(KEPT_MS, Math.max(1, Math.ceil(known / step)) * step);
  return { end: history.time, width };
}

function ceiling(points, fields) {
  const highest = Math.max(1, ...points.flatMap((point) => fields.map((name) => point[name] ?? 0)));
  const decade = 10 ** Math.floor(Math.log10(highest));
  return decade * [1, 2, 3, 4, 6, 8, 10].find((step) => step * decade > highest);
}

function line(points, field, span, top) {
  const runs = [[]];
  for (const point of points) {
    const x = Math.max(0, 100 - (100 * (span.end - point.time)) / span.width);
    if (point[field] == null) runs.push([]);
    else runs.at(-1).push([x.toFixed(2), (100 - (100 * point[field]) / top).toFixed(2)]);
  }
  const drawn = runs.filter((run) => run.length);
  const edge = (run) => `M${run.join("L")}h0`;
  const area = (run) => `${edge(run)}V100H${run[0][0]}Z`;
  return [
    svg("path", { class: `area ${field}`, d: drawn.map(area).join("") }),
    svg("path", { class: `line ${field}`, d: drawn.map(edge).join("") }),
  ];
}

const BOX = { viewBox: "0 0 100 100", preserveAspectRatio: "none", "aria-hidden": "true" };

export function sparkline(points, fields, span) {
  const top = ceiling(points, fields);
  return svg("svg", { ...BOX, class: "spark" }, fields.map((name) => line(points, name, span, top)));
}

// `pointed` is how far across the plot the pointer is, from 0 to 1, or null.
function plot(title, points, fields, span, pointed) {
  const top = ceiling(points, fields);
  const time = span.end - (1 - (pointed ?? 1)) * span.width;
  const point = points.findLast((each) => each.time <= time);
  const reading = (name) =>
    html(`span.key.${name}`, null, fields.length > 1 && `${name} `, compact(point?.[name]));
  const cursor = pointed != null && svg("path", { class: "cursor", d: `M${100 * pointed} 0V100` });
  const grid = svg("path", { class: "grid", d: "M0 0H100M0 50H100M0 100H100" });
  const lines = fields.map((name) => line(points, name, span, top));
  const spans = (texts) => texts.map((text) => html("span", null, text));
  return html(
    "figure.plot",
    null,
    html("figcaption", null, html("b", null, title), fields.map(reading)),
    html("div.scale", null, spans([top, top / 2, 0].map(compact))),
    svg("svg", { ...BOX, "data-plot": "" }, grid, lines, cursor),
    html("div.times", null, spans([`${duration(span.width)} ago`, clock(time)])),
  );
}

export function plots(points, state) {
  const span = spanOf(state.history, STEP_MS);
  return html(
    "div.plots",
    null,
    plot("Depth", points, ["depth"], span, state.pointed),
    plot("Messages per second", points, ["in", "out"], span, state.pointed),
  );
}
