// End users' connected accounts, and what has been spent under grants' limits.

import { filters } from "../address.js";
import { get } from "../api.js";
import { time } from "../format.js";
import { field, input } from "../forms.js";
import { limit } from "../grants.js";
import { t } from "../language.js";
import { agentName, badge, card, heading, link, note, sessionLink, table } from "../parts.js";

const MOST_ROWS = 200;

export default async function users({ query: { user, tenant }, confined }) {
  const asked = { user, tenant, limit: MOST_ROWS };
  const [{ connections }, { limits }] = await Promise.all([
    get("v1/admin/connections", asked),
    get("v1/admin/limits", asked),
  ]);
  const owner = [
    [t("User"), (row) => (row.user ? link("calls", row.user, { user: row.user, tenant: row.tenant }) : "–")],
    [t("Tenant"), (row) => row.tenant ?? "–"],
  ];
  const accounts = [...owner, [t("Account"), (row) => row.credential], [t("Connected"), (row) => time(row.connected_at)]];
  const spending = [
    ...owner,
    [t("Agent"), (row) => [agentName(row.agent), row.session && [" · ", sessionLink(row.session, row.agent)]], "wide"],
    [t("Limit"), (row) => [row.tools.join(", "), note(limit({ ...row, max: `${row.max}/${row.period}` }))]],
    [t("Spent"), spent, "number"],
  ];
  const listing = (title, columns, rows, whenEmpty) =>
    card(
      title,
      table(columns, rows, whenEmpty),
      rows.length === MOST_ROWS && note(t("These are the latest {n}. Filter to see others.", { n: MOST_ROWS })),
    );
  const box = (name, label, value) => field(label, input(name, { value }));
  return [
    heading(t("Users")),
    card(null, filters("choices", box("user", t("User"), user), !confined && box("tenant", t("Tenant"), tenant))),
    listing(t("Connected accounts"), accounts, connections, t("No account is connected.")),
    listing(t("Spent limits"), spending, limits, t("Nothing is spent under a limit.")),
  ];
}

const spent = ({ spent, max }) => [
  `${spent} / ${max}`,
  Number(spent) >= Number(max) && [" ", badge("bad", t("used up"))],
];
