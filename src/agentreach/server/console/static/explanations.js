// The cards of a call's page that only some calls have: a script's code, caveats, and a hold by the request guard.

import { path } from "./api.js";
import { h } from "./dom.js";
import { visible } from "./json.js";
import { t } from "./language.js";
import { badge, card, link, note, text, warning } from "./parts.js";
import { phrase } from "./phrases.js";

const GUARD_CAUSES = ["no_user_messages", "not_requested", "address_in_text", "address_of_sender", "address_unknown"];

const caveatLabels = () => ({
  truncated: t("cut at a limit"),
  page: t("one page of several"),
  fallback: t("from a fallback"),
  replayed: t("replayed"),
  hidden: t("values hidden"),
  query: t("rows skipped or reinterpreted"),
  backend: t("a warning from the back end"),
});

/** A record names the kinds of its caveats, and has their messages among its warnings. */
export function caveats({ caveats: kinds, warnings = [] }) {
  if (!kinds) return warnings.map(warning);
  const badges = kinds.map((kind) => badge("warn", caveatLabels()[kind] ?? kind));
  return card(t("Caveats"), h("div.row", badges), warnings.map(warning));
}

export const script = ({ tool, arguments: given }) =>
  tool === "run_code" && typeof given?.code === "string" && card(t("Script"), text(visible(given.code)));

export const guardHold = ({ approval, session, agent }) =>
  GUARD_CAUSES.includes(approval?.cause) &&
  card(
    t("Held by the request guard"),
    h("div.warning", phrase(approval.reason)),
    note(t("The guard holds a call that it cannot trace to the user's words, since a tool's result may have prompted it.")),
    session && h("p", link(path`sessions/${session}`, t("See what the session read before it"), { agent })),
  );
