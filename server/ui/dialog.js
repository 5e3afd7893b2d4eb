// Dialogs, and the line that reports an act. They stand outside #page, so no poll touches them.

import { button, errorNote, html, patch } from "./dom.js";

// Closing first gives the focus back to where it was.
function dismiss(dialog) {
  dialog.close();
  dialog.remove();
}

// Shows a modal dialog whose content is `view()`, and gives the functions to redraw and to close it.
export function openDialog(id, view) {
  const dialog = html("dialog", { id, "aria-labelledby": `${id}-title` }, view());
  dialog.onclose = () => dialog.remove();
  document.body.append(dialog);
  dialog.showModal();
  return { redraw: () => patch(dialog.firstChild, view()), close: () => dismiss(dialog), element: dialog };
}

export function closeDialogs() {
  for (const dialog of document.querySelectorAll("dialog")) dismiss(dialog);
}

// Without arguments, it takes the last report away.
export function report(kind, ...content) {
  const notice = kind ? [html(`div.notice.${kind}`, null, html("div", null, content), button("Dismiss", () => report()))] : [];
  document.getElementById("report").replaceChildren(...notice);
}

function verdict(error, unknown) {
  const heading = unknown ? "The outcome is unknown: it may have been done, wholly or in part." : "It was not done.";
  return [unknown ? "warning" : "bad", html("b", null, heading), errorNote(error)];
}

// Says what an act will do, and does it if the user agrees. The act has:
//   title, says     the question, and a paragraph for each consequence
//   inputs          a function that gives the form's fields, if it has any
//   verb, destroys  the button's label, and whether messages are lost
//   run             a function from the form's values to the API's answer
//   done            a function from that answer's value to [kind, sentence]
//   repeatable      whether it may be offered again after an unknown outcome
// `after` is called whenever something may have changed.
export function confirmAct(act, after) {
  let running = false;
  let error = null;
  let unknown = false; // A later attempt that is refused does not undo one whose answer was lost.

  async function onsubmit(event) {
    event.preventDefault();
    if (running) return;
    const values = Object.fromEntries(new FormData(event.target));
    [running, error] = [true, null];
    dialog.redraw();
    const answer = await act.run(values);
    [running, error] = [false, answer.error];
    unknown ||= error?.code === "outcome_unknown";
    if (!error) {
      // A dialog that the user has opened since leaving this one stays.
      if (dialog.element.open) closeDialogs();
      const [kind, text] = act.done(answer.value);
      report(kind, text, (answer.value.warnings ?? []).map((message) => errorNote({ message })));
    } else if (dialog.element.open) {
      dialog.redraw();
    } else {
      const [kind, ...content] = verdict(error, unknown);
      report(kind, html("p", null, act.title), content);
    }
    after();
  }

  function view() {
    const [kind, ...content] = error ? verdict(error, unknown) : [];
    const spent = unknown && !act.repeatable;
    const leave = { type: "button", autofocus: !act.inputs, onclick: () => dialog.close() };
    const agree = { type: "submit", class: act.destroys ? "primary bad" : "primary busy", disabled: running };
    return html("form", { onsubmit },
      html("h2", { id: "confirm-title" }, act.title),
      act.says.filter(Boolean).map((paragraph) => html("p", null, paragraph)),
      act.inputs?.(),
      error && html(`div.notice.${kind}`, { id: "verdict", role: "alert" }, content),
      html("div.buttons", { id: "answers" },
        html("button", leave, running || spent ? "Close" : "Cancel"),
        !spent && html("button", agree, running ? "Waiting for the node…" : act.verb)));
  }

  report();
  const dialog = openDialog("confirm", view);
}
