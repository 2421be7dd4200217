// A grant in words, wherever one is shown.

import { path } from "./api.js";
import { h } from "./dom.js";
import { t } from "./language.js";
import { badge, card, link, table } from "./parts.js";

export const agentLink = (name) => link(path`agents/${name}`, name);

export const periods = () => ({ second: t("second"), minute: t("minute"), hour: t("hour"), day: t("day") });
export const holders = () => ({ agent: t("agent"), user: t("user"), tenant: t("tenant"), session: t("session") });

/** Turns "5/hour" into the reader's language. */
export const perPeriod = (rate) => rate?.replace(/[a-z]+$/, (unit) => periods()[unit] ?? unit);

/** A grant's names, globs and tags. */
export const patterns = ({ tools = [], tags = [] }) => [tools, [tags].flat().map((tag) => `#${tag}`)].flat();

/** What a grant covers. Each of its patterns that is among `unmatched` is marked. */
export const covered = (grant, unmatched = []) =>
  patterns(grant).map((pattern) =>
    h("p", h("span.name", pattern), unmatched.includes(pattern) && [" ", badge("warn", t("matches no tool"))]),
  );

export function terms({ where = {}, only, bind = {}, rate, limits = [], confirm }) {
  const lines = [
    ...conditions(where),
    only && t("only these arguments: {names}", { names: only.join(", ") }),
    ...Object.entries(bind).map(([name, { context }]) =>
      t("{name} is set to the session's {context}", { name, context }),
    ),
    rate && t("at most {rate}", { rate: perPeriod(rate) }),
    ...limits.map(limit),
    confirm === true && t("always needs approval"),
    confirm === false && t("never needs approval"),
    confirm === "client" && t("the MCP client asks for approval"),
    confirm === "unrequested" && t("needs approval unless the user asked for it"),
    confirm instanceof Object && t("needs approval when {conditions}", { conditions: conditions(confirm).join("; ") }),
  ].filter(Boolean);
  return lines.length ? lines.map((line) => h("p", line)) : "–";
}

export function limit({ calls, sum, max, per = "agent" }) {
  const values = { sum, most: perPeriod(calls ?? max), holder: holders()[per] };
  return sum
    ? t("{sum} adds up to at most {most} for each {holder}", values)
    : t("calls are limited to {most} for each {holder}", values);
}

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

/** The columns for grants as the API lists them. */
export const grantColumns = () => [
  [t("May call"), ({ grant, unmatched }) => covered(grant, unmatched)],
  [t("On these terms"), ({ grant }) => terms(grant)],
  [t("Defined in"), ({ id, role }) => (id ? t("the console or API") : ["reach.yaml", role && ` · ${role}`])],
];

/** The card on a tool's page that says who can call the tool. */
export const callersCard = (tool, grants, admin) =>
  card(
    t("Who can call it"),
    table([[t("Agent"), ({ agent }) => agentLink(agent)], ...grantColumns()], grants, t("No agent can call it.")),
    admin && h("p", link("agents", t("Give it to an agent"), { tool })),
  );
