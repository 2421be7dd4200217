// What the pages are made of.

import { path, withQuery } from "./api.js";
import { h } from "./dom.js";
import { pretty } from "./json.js";
import { t } from "./language.js";
import { errorLabel, phrase } from "./phrases.js";

export const link = (address, text, query) => h("a", { href: withQuery(`#/${address}`, query) }, text);
export const toolLink = (name, { days } = {}) => h("span.name", link(path`tools/${name}`, name, { days }));
export const sessionLink = (id, agent) => link(path`sessions/${id}`, id, { agent });
export const agentName = (agent) => agent ?? t("(owner)");

export const heading = (title, ...more) => h("header.heading", h("h1", { tabindex: -1 }, title), h("div.row", more));
export const card = (title, ...content) => h("section.card", title && h("h2", title), content);
export const empty = (text) => h("p.empty", text);
export const note = (...text) => h("p.note", text);
export const badge = (tone, text) => h(`span.badge.${tone}`, text);
export const text = (value) => h("pre", { tabindex: 0 }, value);
export const json = (value) => text(pretty(value));

/** A caveat, or another warning that the API gives. */
export const warning = (text) => h("div.warning", phrase(text, t("Reach gave a warning.")));

/** Shows a text, or an error. An error with a `code` comes from the API, and its message is translated. */
export const problem = (error) =>
  h(
    "div.problem",
    { role: "alert" },
    error.code ? phrase(error.message, errorLabel(error.code)) : (error.message ?? error),
  );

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
