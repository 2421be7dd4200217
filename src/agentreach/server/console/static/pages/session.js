import { get, path } from "../api.js";
import { h } from "../dom.js";
import { count, duration, time } from "../format.js";
import { t } from "../language.js";
import { callLink, recordBadge } from "../outcomes.js";
import { agentName, card, empty, heading, link, note, table, tile } from "../parts.js";

export default async function session({ id, query: { agent } }) {
  const [{ usage, variables, context }, page] = await Promise.all([
    get(path`v1/admin/sessions/${id}`, { agent }),
    get("v1/admin/calls", { session: id, agent, limit: 100 }),
  ]);
  // Another agent may have a session of the owner's id.
  const calls = page.records.filter((call) => call.agent === (agent ?? null)).reverse();
  const columns = [
    [t("Name"), (variable) => variable.name, "name"],
    [
      t("From the call"),
      (variable) =>
        variable.trace_id ? callLink(variable.trace_id, variable.tool) : (variable.tool ?? t("set by the host")),
    ],
  ];
  return [
    heading(id, agent ? link("agents", agent) : agentName(null)),
    h(
      "div.tiles",
      tile(t("Calls"), count(usage.calls)),
      tile(t("Tokens in results"), count(usage.raw_tokens)),
      tile(t("Tokens shown"), count(usage.shown_tokens)),
      tile(t("Tokens saved"), count(Math.max(usage.raw_tokens - usage.shown_tokens, 0))),
    ),
    h(
      "div.columns.top",
      card(
        t("Timeline"),
        page.next && h("p", link("calls", t("Older calls →"), { session: id, agent, cursor: page.next })),
        calls.length ? h("ol.timeline", calls.map(moment)) : empty(t("No calls yet.")),
      ),
      h(
        "div.stack",
        card(
          t("Session context"),
          context.length ? h("p.name", context.join(", ")) : empty(t("The host has set none.")),
        ),
        card(
          t("Variables"),
          table(columns, variables ?? [], variables ? t("There are no variables.") : t("There are too many to list.")),
        ),
      ),
    ),
  ];
}

const moment = (call) =>
  h(
    "li",
    h("div.row", h("span.name", callLink(call.trace_id, call.tool || "–")), recordBadge(call)),
    call.intent && h("p", call.intent),
    note(`${time(call.started)} · ${duration(call.microseconds / 1000)}`),
  );
