import { filters, nextPage } from "../address.js";
import { get } from "../api.js";
import { time } from "../format.js";
import { field, input } from "../forms.js";
import { t } from "../language.js";
import { agentName, card, heading, sessionLink, table } from "../parts.js";

export default async function sessions({ query }) {
  const found = await get("v1/admin/sessions", query);
  const box = (name, label) => field(label, input(name, { value: query[name] }));
  const columns = [
    [t("Session"), (session) => sessionLink(session.id, session.agent)],
    [t("Agent"), (session) => agentName(session.agent)],
    [t("Last call"), (session) => time(session.last_call), "number"],
  ];
  return [
    heading(t("Sessions")),
    card(null, filters("filters", box("q", t("Session, or a part of its id")), box("agent", t("Agent")))),
    card(null, table(columns, found.sessions, t("No session was found.")), nextPage(t("Older sessions →"), found.next)),
  ];
}
