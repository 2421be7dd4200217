import { filters, nextPage } from "../address.js";
import { get, path, post, request } from "../api.js";
import { h } from "../dom.js";
import { count, time } from "../format.js";
import { action, confirmed, field, input, select } from "../forms.js";
import { diff, health, states } from "../health.js";
import { t } from "../language.js";
import { effectBadge } from "../outcomes.js";
import { badge, card, heading, link, note, table, toolLink, warning } from "../parts.js";

export default async function tools({ query, may, refresh }) {
  const [page, overview, { changes }, { sources }] = await Promise.all([
    get("v1/admin/tools", { ...query, limit: 50 }),
    get("v1/admin/overview"),
    get("v1/admin/changes"),
    get("v1/admin/sources"),
  ]);
  const any = ["", t("Any")];
  const chosen = filters(
    "choices",
    field(t("Search"), input("q", { type: "search", value: query.q })),
    field(
      t("Health"),
      select("state", [any, ...Object.entries(states()).map(([state, [, label]]) => [state, label])], query.state),
    ),
    sources.length > 0 &&
      field(t("Source"), select("source", [any, ...sources.map(({ name }) => [name, name])], query.source)),
  );
  const columns = [
    [t("Tool"), (tool) => [toolLink(tool.name), h("p.note.clipped", tool.description), endpoint(tool)]],
    [t("Health"), (tool) => health(tool, overview)],
    [t("Effect"), (tool) => effectBadge(tool.effect), "wide"],
    [t("Source"), (tool) => tool.source ?? tool.adapter, "wide"],
    [t("Version"), (tool) => `v${tool.version}`, "number.wide"],
  ];
  const whenEmpty = Object.keys(query).length ? t("No tool matches.") : t("There are no tools yet.");
  return [
    heading(
      t("Tools"),
      note(t("{n} in all", { n: count(page.total) })),
      may() && h("a.button.primary", { href: "#/register" }, t("Add tools")),
    ),
    page.problems.map(warning),
    changes.map((change) => heldChange(change, may(), refresh)),
    card(null, chosen),
    card(
      null,
      table(columns, page.tools, whenEmpty),
      nextPage(t("More tools →"), page.next),
    ),
    sources.length > 0 && card(t("Sources"), sourceTable(sources, may(), refresh)),
  ];
}

const endpoint = (tool) => tool.endpoint && h("p.note.name", tool.endpoint);

function heldChange(change, admin, refresh) {
  const decide = (accept) => () => post(path`v1/admin/changes/${change.id}`, { accept }).then(refresh);
  return h(
    "article.card",
    h(
      "div.row",
      h("h2.name", change.tool),
      change.rejected ? badge("plain", t("change rejected")) : badge("warn", t("change held")),
    ),
    note(
      t("The source {source} changed this tool ({time}). Agents see the change only once it is accepted.", {
        ...change,
        time: time(change.seen),
      }),
    ),
    h("details", { open: !change.rejected }, h("summary", t("What changed")), diff(change.diff)),
    admin &&
      h(
        "div.row",
        action(t("Accept"), decide(true), "primary"),
        !change.rejected && action(t("Reject"), decide(false), "danger"),
      ),
  );
}

function sourceTable(sources, admin, refresh) {
  const remove =
    ({ name }) =>
    async () =>
      (await confirmed(t("Remove {name} and all its tools?", { name }), t("Remove"))) &&
      request("DELETE", path`v1/admin/sources/${name}`).then(refresh);
  const columns = [
    [t("Source"), (source) => link("tools", source.name, { source: source.name })],
    [t("Protocol"), (source) => source.adapter],
    [t("Tools"), (source) => count(source.tools), "number"],
    ["", (source) => admin && source.home === "api" && action(t("Remove"), remove(source), "quiet"), "number"],
  ];
  return table(columns, sources);
}
