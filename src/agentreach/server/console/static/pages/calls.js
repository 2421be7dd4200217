import { get, withQuery } from "../api.js";
import { h } from "../dom.js";
import { t } from "../language.js";
import { callTable, statuses } from "../outcomes.js";
import { card, field, form, heading, input, link, select, submit } from "../parts.js";

const CODES = `unauthenticated forbidden tool_not_found invalid_params rate_limited conflict too_large not_found
  tool_offline circuit_open timeout outcome_unknown upstream_error cancelled internal`.split(/\s+/);

export default async function calls({ query, refresh }) {
  const instant = (local) => local && new Date(local).toISOString();
  const period = { since: instant(query.since), until: instant(query.until) };
  const page = await get("v1/admin/audit", {
    ...query,
    ...period,
    changes: query.status === "change" || !!query.trace_id,
    limit: 50,
  });
  const filtered = Object.keys(query).length > 0;
  const apply = (given) => {
    const before = location.hash;
    location.hash = withQuery("#/calls", given);
    if (location.hash === before) refresh();
  };
  const box = (name, label, type = "text") => field(label, input(name, { type, value: query[name] }));
  const among = (name, label, choices) => field(label, select(name, [["", t("Any")], ...choices], query[name]));
  const filters = form(
    "filters",
    apply,
    box("tool", t("Tool")),
    box("agent", t("Agent")),
    box("session", t("Session")),
    box("trace_id", t("Trace id")),
    among(
      "status",
      t("Status"),
      Object.entries(statuses()).map(([status, [, label]]) => [status, label]),
    ),
    among(
      "code",
      t("Error"),
      CODES.map((code) => [code, code]),
    ),
    box("since", t("From"), "datetime-local"),
    box("until", t("Until"), "datetime-local"),
    h("div.row", submit(t("Filter")), filtered && link("calls", t("Clear"))),
  );
  return [
    heading(t("Calls")),
    card(null, filters),
    card(
      null,
      callTable(page.records, filtered ? t("No call matches these filters.") : t("No calls yet.")),
      page.next && h("p", link("calls", t("Older calls →"), { ...query, cursor: page.next })),
    ),
  ];
}
