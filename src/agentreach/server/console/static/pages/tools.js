import { get, path, post, request, withQuery } from "../api.js";
import { h } from "../dom.js";
import { count, time } from "../format.js";
import { diff, health, states } from "../health.js";
import { t } from "../language.js";
import { effectBadge } from "../outcomes.js";
import {
  action,
  badge,
  card,
  field,
  form,
  heading,
  input,
  link,
  note,
  select,
  submit,
  table,
  toolLink,
} from "../parts.js";

export default async function tools({ query, may, refresh }) {
  const [page, overview, { changes }, { sources }] = await Promise.all([
    get("v1/admin/tools", { ...query, limit: 50 }),
    get("v1/admin/overview"),
    get("v1/admin/changes"),
    get("v1/admin/sources"),
  ]);
  const any = ["", t("Any")];
  const filters = form(
    "choices",
    (given) => (location.hash = withQuery("#/tools", given)),
    field(t("Search"), input("q", { type: "search", value: query.q })),
    field(
      t("Health"),
      select("state", [any, ...Object.entries(states()).map(([state, [, label]]) => [state, label])], query.state),
    ),
    sources.length > 0 &&
      field(t("Source"), select("source", [any, ...sources.map(({ name }) => [name, name])], query.source)),
    submit(t("Filter")),
  );
  const columns = [
    [t("Tool"), (tool) => [toolLink(tool.name), h("p.note.clipped", tool.description)]],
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
    page.problems.map((problem) => h("p.warning", problem)),
    changes.map((change) => heldChange(change, may(), refresh)),
    card(null, filters),
    card(
      null,
      table(columns, page.tools, whenEmpty),
      page.next && h("p", link("tools", t("More tools →"), { ...query, cursor: page.next })),
    ),
    sources.length > 0 && card(t("Sources"), sourceTable(sources, may(), refresh)),
  ];
}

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
    () =>
      confirm(t("Remove {name} and all its tools?", { name })) &&
      request("DELETE", path`v1/admin/sources/${name}`).then(refresh);
  const columns = [
    [t("Source"), (source) => link("tools", source.name, { source: source.name })],
    [t("Protocol"), (source) => source.adapter],
    [t("Tools"), (source) => count(source.tools), "number"],
    ["", (source) => admin && source.home === "api" && action(t("Remove"), remove(source), "quiet"), "number"],
  ];
  return table(columns, sources);
}
