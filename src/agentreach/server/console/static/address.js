// A page's state is its address, so that a link, a reload and Back all show the same thing.

import { withQuery } from "./api.js";
import { h } from "./dom.js";
import { form, submit } from "./forms.js";
import { t } from "./language.js";
import { link } from "./parts.js";

/** Returns the current `address`, such as "tools/search", and its `query`. */
export function here() {
  const [address, query] = location.hash.slice(2).split("?");
  return { address, query: Object.fromEntries(new URLSearchParams(query)) };
}

/** Shows a page, as a new step in the history. The page that is already shown is loaded again. */
export function go(address, query) {
  const before = location.hash;
  location.hash = withQuery(`#/${address}`, query);
  if (location.hash === before) dispatchEvent(new HashChangeEvent("hashchange"));
}

/** Writes state into the current address, with no redraw and no new step in the history. */
export function remember(changes) {
  const { address, query } = here();
  history.replaceState(history.state, "", withQuery(`#/${address}`, { ...query, ...changes }));
}

/** A form whose values become the page's query. `kind` is "filters" for a grid, or "choices" for one line. */
export function filters(kind, ...fields) {
  const { address, query } = here();
  const clear = Object.keys(query).length > 0 && link(address, t("Clear"));
  return form(kind, (given) => go(address, given), fields, h("div.row", submit(t("Filter")), clear));
}

/** A link to the page that follows `cursor` under the same filters, if there is one. */
export const nextPage = (label, cursor) => cursor && h("p", link(here().address, label, { ...here().query, cursor }));
