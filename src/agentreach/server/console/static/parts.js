// What the pages are made of.

import { path, withQuery } from "./api.js";
import { fill, h } from "./dom.js";
import { pretty } from "./json.js";
import { t } from "./language.js";

export const link = (address, text, query) => h("a", { href: withQuery(`#/${address}`, query) }, text);
export const toolLink = (name) => h("span.name", link(path`tools/${name}`, name));
export const sessionLink = (id, agent) => link(path`sessions/${id}`, id, { agent });
export const agentName = (agent) => agent ?? t("(owner)");

export const heading = (title, ...more) => h("header.heading", h("h1", { tabindex: -1 }, title), h("div.row", more));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const empty = (text) => h("p.empty", text);
export const note = (...text) => h("p.note", text);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const problem = (text) => h("p.problem", { role: "alert" }, text);
export const text = (value) => h("pre", { tabindex: 0 }, value);
export const json = (value) => text(pretty(value));

export const tabs = (label, choices) =>
  h(
    "nav.tabs",
    { "aria-label": label },
    choices.map(([anchor, current]) => {
      if (current) anchor.setAttribute("aria-current", "true");
      return anchor;
    }),
  );

export const tile = (label, value, ...more) => h("section.card.tile", h("h2", label), h("p.figure", value), more);

/** Pairs of a label and a value. Those with no value are left out. */
export const facts = (pairs) =>
  h(
    "dl.facts",
    pairs.filter(([, value]) => value).map(([label, value]) => h("div", h("dt", label), h("dd", value))),
  );

/** Each column is a label, a function from a row to its cell, and optionally a class. */
export function table(columns, rows, whenEmpty) {
  if (!rows.length) return empty(whenEmpty);
  const head = columns.map(([label, , kind = ""]) => h(`th.${kind}`, { scope: "col" }, label));
  const body = rows.map((row) =>
    h(
      "tr",
      columns.map(([, cell, kind = ""]) => h(`td.${kind}`, [cell(row)])),
    ),
  );
  return h("div.scroll", h("table", h("thead", h("tr", head)), h("tbody", body)));
}

export const field = (label, control, hint) =>
  h("div.field", h("label", h("span", label), control), hint && note(hint));
export const input = (name, attributes) =>
  h("input", { name, autocomplete: "off", spellcheck: "false", ...attributes });
export const editor = (name, value, rows = 5) => h("textarea", { name, rows, spellcheck: "false" }, value);

/** Each choice is a value and its label. */
export const select = (name, choices, chosen) =>
  h(
    "select",
    { name },
    choices.map(([value, label]) => h("option", { value, selected: value === chosen }, label)),
  );

/** A button that does its work once at a time, and says beside itself why it failed. */
export function action(label, work, kind = "") {
  const button = h(`button.${kind}`, { type: "button", onclick: once(work, () => button.parentElement) }, label);
  return button;
}

/** `work` is given the form's values by name. */
export function form(kind, work, ...content) {
  const submit = once(
    () => work(Object.fromEntries(new FormData(element))),
    () => element,
  );
  const element = h(`form.${kind}`, { onsubmit: submit }, content);
  return element;
}

export const submit = (label) => h("button.primary", label);

function once(work, place) {
  const report = h("div.report");
  return async (event) => {
    event.preventDefault();
    const busy = event.currentTarget;
    if (busy.ariaBusy) return;
    busy.ariaBusy = "true";
    report.remove();
    try {
      await work();
    } catch (error) {
      place().append(fill(report, problem(error.message)));
    } finally {
      busy.ariaBusy = null;
    }
  };
}
