import { get } from "../api.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { t } from "../language.js";
import { card, empty, facts, heading, link, table, toolLink } from "../parts.js";

export default async function agents() {
  const listed = (await get("v1/admin/agents")).agents;
  return [
    heading(t("Agents")),
    listed.length
      ? listed.map(agent)
      : card(null, empty(t("No agent is defined. Add one under agents in reach.yaml."))),
  ];
}

function agent({ name, grants, rate, session_rate, tools, tool_count, week }) {
  const columns = [
    [
      t("May call"),
      (grant) => [...(grant.tools ?? []), ...(grant.tags ?? []).map((tag) => `#${tag}`)].join(", "),
      "name",
    ],
    [t("On these terms"), (grant) => (terms(grant).length ? terms(grant).map((term) => h("p", term)) : "–")],
  ];
  const figures = facts([
    [t("Calls this week"), count(week?.calls ?? 0)],
    [t("Success rate"), percent(week?.success_rate)],
    [t("Rework"), percent(week?.rework_rate)],
    [t("Tokens saved"), count(week?.tokens_saved ?? 0)],
    [t("Rate limit"), rate],
    [t("For each session"), session_rate],
  ]);
  const beyond = tool_count > tools.length && t("{n} more", { n: count(tool_count - tools.length) });
  return h(
    "article.card",
    h(
      "div.heading",
      h("h2", name),
      h("div.row", link("calls", t("Calls"), { agent: name }), link("sessions", t("Sessions"), { agent: name })),
    ),
    h("div.columns.top.sidebar", figures, table(columns, grants, t("Nothing is granted."))),
    tool_count > 0 &&
      h(
        "details",
        h("summary", t("Tools that it reaches: {n}", { n: count(tool_count) })),
        h("p.row", tools.map(toolLink), beyond),
      ),
  );
}

const terms = ({ where = {}, only, bind = {}, rate, confirm }) =>
  [
    ...conditions(where),
    only && t("only these arguments: {names}", { names: only.join(", ") }),
    ...Object.entries(bind).map(([name, { context }]) =>
      t("{name} is set to the session's {context}", { name, context }),
    ),
    rate && t("at most {rate}", { rate }),
    confirm === true && t("always needs approval"),
    confirm === false && t("never needs approval"),
    confirm instanceof Object && t("needs approval when {conditions}", { conditions: conditions(confirm).join("; ") }),
  ].filter(Boolean);

const conditions = (given) =>
  Object.entries(given).flatMap(([name, { context, enum: choices, min, max, pattern }]) =>
    [
      context && t("{name} is in the session's {context}", { name, context }),
      choices && `${name} ∈ ${JSON.stringify(choices)}`,
      min != null && `${name} ≥ ${min}`,
      max != null && `${name} ≤ ${max}`,
      pattern && t("{name} matches {pattern}", { name, pattern }),
    ].filter(Boolean),
  );
