// One message, whole, in a dialog: why it failed, its fields, its body, and what can be done with it.

import { redriveButton, skipButton } from "./acts.js";
import { getPatiently } from "./api.js";
import { bytesOf, headersOf, hexDump, indentedJson, isBinary, keyOf, printable, textOf } from "./bytes.js";
import { openDialog } from "./dialog.js";
import { answered, button, choices, fields, given, html, note } from "./dom.js";
import { plural, size } from "./format.js";
import { queueLink } from "./place.js";

// Laying out a megabyte takes a browser a while, so a longer body waits to be asked for.
const FIRST_BYTES = 32 << 10;

// What the consumers said of the message, here or in the queue that it died in.
export function reasonOf({ reason, origin }) {
  const said = reason ?? origin?.last_nack ?? (origin?.reason !== origin?.cause ? origin.reason : "");
  return printable(said);
}

// How a dead letter died: "out of deliveries in orders for the group ledger, after 3 deliveries".
export function death({ queue, group, cause, deliveries }) {
  return [
    cause === "expired" ? "expired in " : "out of deliveries in ",
    queueLink(queue),
    !!group && [" for the group ", html("b", null, group)],
    deliveries > 0 && `, after ${deliveries} ${deliveries === 1 ? "delivery" : "deliveries"}`,
  ];
}

function failure(message) {
  const { origin, reason, deliveries } = message;
  const said = (text) => !!text && html("pre.reason", null, text);
  return [
    origin && html("div.notice.bad", null, html("b", null, "A dead letter: "), death(origin), ".", said(reasonOf({ origin }))),
    !!reason && html("div.notice.bad", null, html("b", null, "Its last nack said:"), said(printable(reason))),
    !origin && !reason && deliveries > 0 && note("No nack has given a reason."),
  ];
}

function facts(message) {
  const [key, dedupId] = [textOf(message, "key"), textOf(message, "dedup_id")];
  const headers = headersOf(message).map(([name, value]) => html("div", null, given(name), ": ", given(value)));
  return fields([
    ["Key", key ? given(key) : html("i", null, "none")],
    ["Enqueued", message.enqueued_at],
    [message.origin ? "Deliveries here" : "Deliveries", `${message.deliveries}`],
    message.origin && ["Was", `#${message.origin.seq} of ${message.origin.queue}`],
    message.id && ["Id", given(message.id)],
    dedupId && ["Dedup id", given(dedupId)],
    headers.length > 0 && ["Headers", html("div.headers", null, headers)],
  ]);
}

function download(name, bytes) {
  const href = URL.createObjectURL(new Blob([bytes], { type: "application/octet-stream" }));
  html("a", { href, download: name }).click();
  URL.revokeObjectURL(href);
}

// Gives the view of a body, which keeps the user's choice of a form and calls `redraw` when that changes.
function bodyView(queue, message, redraw) {
  const bytes = bytesOf(message, "body");
  const binary = isBinary(message, "body");
  const json = !binary && bytes.length <= FIRST_BYTES && indentedJson(message.body);
  const forms = {
    ...(json && { JSON: () => json }),
    Text: (most) => textOf(message, "body", most),
    Hex: (most) => hexDump(bytes.subarray(0, most)),
  };
  const shown = { form: binary ? "Hex" : Object.keys(forms)[0], most: FIRST_BYTES };
  const show = (changes) => {
    Object.assign(shown, changes);
    redraw();
  };
  const file = `${queue}-${message.partition}-${message.seq}.${binary ? "bin" : "txt"}`;
  return () => {
    const length = shown.form === "Text" && !binary ? message.body.length : bytes.length;
    return [
      html("div.head", null,
        html("h3", null, "Body ", html("small", null, plural(bytes.length, "byte"), binary && ", not UTF-8")),
        html("div.tools", null,
          choices(Object.keys(forms).map((form) => [form, form]), shown.form, (form) => show({ form, most: FIRST_BYTES })),
          button("Download", () => download(file, bytes)))),
      html(`pre.body.${shown.form.toLowerCase()}`, { tabindex: 0 }, forms[shown.form](shown.most)),
      length > shown.most &&
        note("This is only its start. ", button(`Show all ${size(bytes.length)}`, () => show({ most: Infinity }))),
    ];
  };
}

function acts(visit, message, waiting, close) {
  const { seq, partition, origin } = message;
  const keyed = textOf(message, "key") !== "";
  const redrive = (label, conditions) => redriveButton(visit, label, conditions, [origin.queue]);
  const denial = origin ? visit.redriveDenial([origin.queue]) : visit.denial("admin");
  const findKey = () => {
    close();
    visit.go(keyOf(message));
  };
  return [
    html("div.buttons", null,
      keyed && button("List this key", findKey),
      skipButton(visit, "Skip", { seq, partition }, { ...keyOf(message), waiting }),
      origin && [
        !!origin.group && redrive("Redrive all of this group", { origin_group: origin.group }),
        keyed && redrive("Redrive all of this key", keyOf(message)),
        redrive("Redrive", { seq, partition }),
      ]),
    visit.readOnly ? note(visit.readOnly) : denial && note(denial),
  ];
}

// `row` is a blocked key or a message. Unless it has the whole body, the message is fetched.
export async function openMessage(visit, row) {
  const { seq, partition, waiting } = row;
  let [answer, body] = [null, null];
  const content = (message) =>
    message
      ? [failure(message), facts(message), body(), acts(visit, message, waiting, dialog.close)]
      : note(`The group ${visit.group} is done with this message by now.`);
  const dialog = openDialog("message", () =>
    html("div", null,
      html("div.head", null,
        html("h2", { id: "message-title" }, `Message #${seq} `, html("small", null, `of ${visit.queue}, partition ${partition}`)),
        button("Close", () => dialog.close())),
      answered(answer, content)));

  const { value, error } = "enqueued_at" in row && !("size" in row)
    ? { value: { messages: [row] } }
    : await getPatiently([...visit.path, "messages"], { group: visit.group, partition, seq });
  const message = value?.messages[0];
  if (message?.origin) await visit.learnRights([message.origin.queue]);
  [answer, body] = [{ value: message, error }, message && bodyView(visit.queue, message, dialog.redraw)];
  dialog.redraw();
}
