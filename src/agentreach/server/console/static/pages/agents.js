import { get, path } from "../api.js";
import { h } from "../dom.js";
import { count, percent } from "../format.js";
import { covered, perPeriod, terms } from "../grants.js";
import { t } from "../language.js";
import { card, empty, facts, heading, link, table, toolLink } from "../parts.js";

export default async function agents({ query, may, confined }) {
  const listed = (await get("v1/admin/agents")).agents;
  const whenEmpty = confined
    ? t("No calls in this period.")
    : t("No agent is defined. Add one under agents in reach.yaml.");
  const label = may() ? t("Grant or withdraw") : t("Grants");
  const access = ({ name }) => link(path`agents/${name}`, label, { tool: query.tool });
  return [
    heading(t("Agents")),
    listed.length ? listed.map((each) => agent(each, !confined && access(each))) : card(null, empty(whenEmpty)),
  ];
}

/** `access` links to the agent's grants. It is absent for a tenant's operator, who sees no grants. */
function agent({ name, grants, unmatched, rate, session_rate, tools, tool_count, week }, access) {
  const columns = [
    [t("May call"), (grant) => covered(grant, unmatched)],
    [t("On these terms"), terms],
  ];
  const figures = facts([
    [t("Calls this week"), count(week?.calls ?? 0)],
    [t("Success rate"), percent(week?.success_rate)],
    [t("Rework"), percent(week?.rework_rate)],
    [t("Tokens saved"), count(week?.tokens_saved ?? 0)],
    [t("Rate limit"), perPeriod(rate)],
    [t("For each session"), perPeriod(session_rate)],
  ]);
  const beyond = tool_count > tools.length && t("{n} more", { n: count(tool_count - tools.length) });
  return h(
    "article.card",
    h(
      "div.heading",
      h("h2", name),
      h(
        "div.row",
        access,
        link("calls", t("Calls"), { agent: name }),
        link("sessions", t("Sessions"), { agent: name }),
      ),
    ),
    h("div.columns.top.sidebar", figures, access && table(columns, grants, t("Nothing is granted."))),
    tool_count > 0 &&
      h(
        "details",
        h("summary", t("Tools that it reaches: {n}", { n: count(tool_count) })),
        h("p.row", tools.map(toolLink), beyond),
      ),
  );
}
