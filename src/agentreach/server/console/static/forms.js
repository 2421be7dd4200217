// Controls, and the only way that a page acts: once for each press, and after a question if the act is hard to undo.

import { fill, h } from "./dom.js";
import { t } from "./language.js";
import { note, problem } from "./parts.js";

const DOUBLE_CLICK_MILLISECONDS = 500;

export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && note(hint));
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
export const editor = (name, value, rows = 5) => h("textarea", { name, rows, spellcheck: "false" }, value);
export const submit = (label) => h("button.primary", label);

/** A list to choose from. Each choice is a value and its label. */
export const select = (name, choices, chosen) =>
  h(
    "select",
    { name },
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** A field for a time in the reader's zone. `instant`, and the value that its form gives, are in UTC. */
export function timeInput(name, instant) {
  const moment = new Date(instant ?? NaN);
  const local = new Date(moment - moment.getTimezoneOffset() * 60_000).toJSON();
  return input(name, { type: "datetime-local", step: 1, value: local?.slice(0, 19) });
}

/** A button that does `work` once for each press. An error, or an element that `work` returns, is shown beside it. */
export function action(label, work, kind = "") {
  const button = h(`button.${kind}`, { type: "button", onclick: once(work, () => button.parentElement) }, label);
  return button;
}

/** A form that does `work` once for each submission, with its values by name. It reports as `action` does. */
export function form(kind, work, ...content) {
  const onsubmit = once(
    () => work(valuesOf(element)),
    () => element,
  );
  const element = h(`form.${kind}`, { onsubmit }, content);
  return element;
}

/** Asks before an act that is hard to undo, and resolves to the answer. `verb` labels the button that agrees. */
export function confirmed(question, verb, ...details) {
  const answer = (value) => ({ type: "button", onclick: () => dialog.close(value) });
  const dialog = h(
    "dialog.card",
    { "aria-label": question },
    h("h2", question),
    details,
    h("div.row", h("button.primary", answer("yes"), verb), h("button", { ...answer(""), autofocus: true }, t("Cancel"))),
  );
  document.querySelector("main").append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener("close", () => {
      dialog.remove();
      resolve(dialog.returnValue === "yes");
    }),
  );
}

/** Runs `redraw`, and puts what the reader had typed back into the new page's controls. */
export async function keepingInput(redraw) {
  const controls = () => [...document.querySelectorAll("input, select, textarea")];
  const before = controls();
  await redraw();
  for (const control of controls()) {
    const at = before.findIndex((old) => old.name === control.name);
    if (at < 0) continue;
    const [{ value, checked }] = before.splice(at, 1);
    Object.assign(control, { value, checked });
  }
}

/** Space around a one-line value is never meant, and cannot be seen, so it is dropped. */
function valuesOf(element) {
  const value = (name, typed) => {
    const { type } = element.elements.namedItem(name);
    if (type === "datetime-local") return typed && new Date(typed).toISOString();
    return type === "textarea" ? typed : typed.trim();
  };
  return Object.fromEntries(Array.from(new FormData(element), ([name, typed]) => [name, value(name, typed)]));
}

/** A place shows only its latest report, so an old success never stands beside a new error. */
function once(work, place) {
  return async (event) => {
    event.preventDefault();
    const [busy, within] = [event.currentTarget, place()];
    if (busy.ariaBusy) return;
    busy.ariaBusy = "true";
    within.querySelector(":scope > .report")?.remove();
    const report = h("div.report", { "aria-live": "polite" });
    try {
      const shown = await work();
      if (shown instanceof Node) within.append(fill(report, shown));
    } catch (error) {
      within.append(fill(report, problem(error)));
    } finally {
      busy.ariaBusy = null;
    }
  };
}

// Work can end, and the page be redrawn, between the two halves of a double click. The second half is therefore
// stopped here, whichever button has come to lie under the pointer. A browser also reports Enter as a click.
let lastPress = null;

function stopSecondPress(event) {
  const button = event.target.closest("button");
  if (!button) return;
  const soon = lastPress && event.timeStamp - lastPress.at < DOUBLE_CLICK_MILLISECONDS;
  if (event.detail > 1 || (soon && button === lastPress.button)) {
    event.preventDefault();
    event.stopPropagation();
  }
  lastPress = { button, at: event.timeStamp };
}

addEventListener("click", stopSecondPress, { capture: true });
for (const change of ["input", "close"]) addEventListener(change, () => (lastPress = null), { capture: true });
