import { get, withQuery } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { t } from "../language.js";
import { agentName, card, field, form, heading, input, sessionLink, submit, table } from "../parts.js";

export default async function sessions({ query }) {
  const found = await get("v1/admin/sessions", query);
  const apply = (given) => (location.hash = withQuery("#/sessions", given));
  const box = (name, label) => field(label, input(name, { value: query[name] }));
  const columns = [
    [t("Session"), (session) => sessionLink(session.id, session.agent)],
    [t("Agent"), (session) => agentName(session.agent)],
    [t("Last call"), (session) => time(session.last_call), "number"],
  ];
  return [
    heading(t("Sessions")),
    card(
      null,
      form("filters", apply, box("id", t("Session")), box("agent", t("Agent")), h("div.row", submit(t("Filter")))),
    ),
    card(null, table(columns, found.sessions, t("No session was found."))),
  ];
}
