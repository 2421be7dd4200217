import { go } from "../address.js";
import { get, path, post, request, withQuery } from "../api.js";
import { curves, figures, periodOf } from "../charts.js";
import { h } from "../dom.js";
import { count, duration, percent, time } from "../format.js";
import { action, confirmed, field, form, input } from "../forms.js";
import { callersCard } from "../grants.js";
import { diff, health } from "../health.js";
import { t } from "../language.js";
import { effectBadge } from "../outcomes.js";
import { badge, card, heading, json, link, note, table, tile, warning } from "../parts.js";
import { phrase } from "../phrases.js";
import { trial } from "../trial.js";

export default async function tool({ id, query, may, refresh }) {
  const days = Number(query.days ?? 7);
  const address = path`v1/admin/tools/${id}`;
  const [{ tool, definition, versions, previous, editable }, period, overview, callers] = await Promise.all([
    get(address),
    figures(days, id),
    get("v1/admin/overview"),
    get("v1/admin/callers", { tool: id }),
  ]);
  const change = (verb, body) => () => post(`${address}/${verb}`, body).then(refresh);
  // The version is always named, so a request that arrives twice does not go back twice.
  const switchTo = (to) => async () => {
    const changes = versions.find((each) => each.version === to)?.switch;
    const question = t("Switch {name} from v{version} to v{to}?", { ...tool, to });
    const effect = note(t("Sessions on later versions move at once. You can switch back."));
    if (await confirmed(question, t("Use v{version}", { version: to }), effect, changes && diff(changes)))
      await change("rollback", { to })();
  };
  const remove = async () => {
    if (!(await confirmed(t("Remove {name}?", tool), t("Remove")))) return;
    await request("DELETE", address);
    go("tools");
  };
  const buttons = [
    editable && h("a.button", { href: withQuery("#/register", { edit: tool.name }) }, t("Edit")),
    previous && action(t("Roll back"), switchTo(previous)),
    tool.state === "disabled"
      ? action(t("Enable"), change("enable"), "primary")
      : action(t("Disable"), change("disable"), "danger"),
    tool.home === "api" && action(t("Remove"), remove, "danger"),
  ];
  const { totals } = period;
  const comparison = tool.rollout && (await get(`${address}/rollout`));
  return [
    heading(tool.name, link("calls", t("Its calls"), { tool: tool.name, ...(query.days && periodOf(period)) }), may() && buttons),
    h(
      "div.row",
      health(tool, overview),
      effectBadge(tool.effect),
      note([`v${tool.version}`, tool.adapter, tool.source].filter(Boolean).join(" · ")),
    ),
    tool.reason && warning(tool.reason),
    h("p", tool.description),
    tool.endpoint && h("p.name", tool.endpoint),
    h(
      "div.tiles",
      tile(days === 1 ? t("Calls in 24 hours") : t("Calls in {days} days", { days }), count(totals.calls)),
      tile(t("Success rate"), percent(totals.success_rate)),
      tile(t("Rework"), percent(totals.rework_rate)),
      tile(t("Latency, p95"), duration(totals.p95)),
    ),
    callersCard(tool.name, callers.grants, may()),
    totals.calls > 0 && curves(period, days),
    (comparison || (may() && previous)) && rollout(`${address}/rollout`, comparison, may(), refresh),
    h(
      "div.columns.top",
      card(
        t("Versions"),
        versions.map((each) => version(each, may() && each.switch !== null && switchTo(each.version))),
      ),
      h(
        "div.stack",
        may() && tool.state !== "disabled" && card(t("Test call"), trial(tool.name, definition.input)),
        card(t("Definition"), json(definition)),
      ),
    ),
  ];
}

const version = ({ version, created, by, current, withdrawn, against, diff: changed }, restore) =>
  h(
    "div.stack.version",
    h(
      "div.row",
      h("b", `v${version}`),
      current && badge("good", t("current")),
      withdrawn && badge("plain", t("rolled back")),
      note(time(created), " · ", ["config", "program", "source", "api"].includes(by) ? phrase(by) : by),
      restore && action(t("Use v{version}", { version }), restore, "quiet"),
    ),
    changed &&
      h(
        "details",
        { open: current && against !== null },
        h("summary", against ? t("What changed since v{against}", { against }) : t("Definition")),
        diff(changed),
      ),
  );

function rollout(address, comparison, admin, refresh) {
  const columns = [
    [t("Version"), (arm) => `${arm.tool} v${arm.version}`, "name"],
    [t("Calls"), (arm) => count(arm.calls), "number"],
    [t("Success rate"), (arm) => percent(arm.success_rate), "number"],
    ["p50", (arm) => duration(arm.p50_ms), "number"],
    ["p95", (arm) => duration(arm.p95_ms), "number"],
  ];
  const value = comparison ? Math.round(100 * comparison.rollout.share) : 10;
  const controls = form(
    "choices",
    (given) => request("PUT", address, { ...comparison?.rollout, share: given.share / 100 }).then(refresh),
    field(
      t("Share of sessions for the new version (%)"),
      input("share", { type: "number", min: 0, max: 100, value, required: true }),
    ),
    h("button", comparison ? t("Change the share") : t("Start a rollout")),
    comparison && action(t("End the rollout"), () => request("DELETE", address).then(refresh)),
  );
  return card(t("Rollout"), comparison && table(columns, comparison.arms, t("No calls yet.")), admin && controls);
}
