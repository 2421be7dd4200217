import { filters, nextPage } from "../address.js";
import { get } from "../api.js";
import { zone } from "../format.js";
import { field, input, select, timeInput } from "../forms.js";
import { t } from "../language.js";
import { callTable, statuses } from "../outcomes.js";
import { card, heading } from "../parts.js";
import { errorLabel, errorLabels } from "../phrases.js";

export default async function calls({ query, confined }) {
  const page = await get("v1/admin/calls", {
    ...query,
    changes: query.status === "change" || !!query.trace_id,
    limit: 50,
  });
  const filtered = Object.keys(query).length > 0;
  const box = (name, label) => field(label, input(name, { value: query[name] }));
  const moment = (name, label) => field(`${label} (${zone(query[name])})`, timeInput(name, query[name]));
  const among = (name, label, choices) => field(label, select(name, [["", t("Any")], ...choices], query[name]));
  const chosen = filters(
    "filters",
    box("tool", t("Tool")),
    box("agent", t("Agent")),
    box("session", t("Session")),
    box("user", t("User")),
    !confined && box("tenant", t("Tenant")),
    box("trace_id", t("Trace id")),
    among(
      "status",
      t("Status"),
      Object.entries(statuses()).map(([status, [, label]]) => [status, label]),
    ),
    among("code", t("Error"), Object.keys(errorLabels()).map((code) => [code, errorLabel(code)])),
    moment("since", t("From")),
    moment("until", t("Until")),
  );
  return [
    heading(t("Calls")),
    card(null, chosen),
    card(
      null,
      callTable(page.records, filtered ? t("No call matches these filters.") : t("No calls yet.")),
      nextPage(t("Older calls →"), page.next),
    ),
  ];
}
