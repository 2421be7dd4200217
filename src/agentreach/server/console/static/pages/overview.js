import { get } from "../api.js";
import { curves, figures, periodOf, sparkline } from "../charts.js";
import { h } from "../dom.js";
import { count, duration, percent } from "../format.js";
import { jumpBadge } from "../health.js";
import { t } from "../language.js";
import { badge, card, empty, heading, link, note, table, tabs, tile, toolLink } from "../parts.js";

const MOST_ALERTS = 8;

export default async function overview({ query, may }) {
  const days = Number(query.days ?? 7);
  const [period, health] = await Promise.all([figures(days), get("v1/admin/overview")]);
  const { totals, behind } = period;
  const periods = [
    [1, t("24 hours")],
    [7, t("7 days")],
    [30, t("30 days")],
  ];
  const tool = (name) => (may("auditor") ? toolLink(name, { days }) : h("span.name", name));
  const calls = (text, filter) =>
    may("auditor") ? link("calls", text, { ...filter, ...periodOf(period) }) : h("span", text);
  return [
    heading(
      t("Overview"),
      tabs(
        t("Period"),
        periods.map(([n, label]) => [link("overview", label, { days: n }), n === days]),
      ),
    ),
    behind > 10_000 && note(t("{n} calls are still being counted.", { n: count(behind) })),
    h(
      "div.columns",
      lead(t("Success rate"), period, "success_rate", +1, [
        h("span", t("{n} succeeded", { n: count(totals.ok) })),
        calls(t("{n} failed", { n: count(totals.failed) }), { status: "error" }),
      ]),
      lead(t("Rework"), period, "rework_rate", -1, [
        calls(t("{n} with a wrong tool", { n: count(totals.wrong_tool) }), { code: "tool_not_found" }),
        calls(t("{n} with wrong arguments", { n: count(totals.wrong_arguments) }), { code: "invalid_params" }),
      ]),
    ),
    h(
      "div.tiles",
      tile(t("Calls"), count(totals.calls)),
      tile(t("Latency, p50"), duration(totals.p50)),
      tile(t("Latency, p95"), duration(totals.p95)),
      tile(t("Tokens saved"), count(totals.tokens_saved)),
    ),
    curves(period, days),
    h(
      "div.columns",
      card(t("Needs attention"), alerts(health, tool, may())),
      card(t("Busiest tools this week"), busiest(health, tool)),
    ),
  ];
}

/** `better` is the sign of a change for the better. */
function lead(label, { totals, previous, series }, rate, better, details) {
  const points =
    totals[rate] == null || previous[rate] == null ? 0 : Math.round(1000 * (totals[rate] - previous[rate])) / 10;
  const change = t("{n} points on the period before", { n: `${points > 0 ? "+" : "−"}${Math.abs(points)}` });
  return h(
    "section.card.lead",
    h("div.row", h("h2", label), points !== 0 && badge(points * better > 0 ? "good" : "bad", change)),
    h("div.row", h("p.figure", percent(totals[rate])), sparkline(series.map((point) => point.totals[rate]))),
    h("p.note.row", details),
  );
}

function alerts({ open_breakers, offline, failing, jumps, tools }, tool, admin) {
  const jumped = (jump) => [
    jump.tool,
    jumpBadge(jump),
    [jump.before, jump.now].map(jump.kind === "latency" ? duration : percent).join(" → "),
  ];
  const rows = [
    ...open_breakers.map((name) => [name, badge("bad", t("breaker open"))]),
    ...offline.map((name) => [name, badge("bad", t("offline"))]),
    ...failing.map(({ name, totals }) => [
      name,
      [badge("bad", t("failing")), " ", t("{failed} of {calls} calls in 24 hours", totals)],
    ]),
    ...jumps.map(jumped),
  ];
  if (!tools) return empty([t("There are no tools yet."), " ", admin && link("register", t("Add tools"))]);
  const columns = [
    [t("Tool"), (row) => tool(row[0])],
    [t("Trouble"), (row) => row[1]],
    [t("Before → now"), (row) => row[2], "number"],
  ];
  return [
    table(columns, rows.slice(0, MOST_ALERTS), t("No tool is failing or offline, and nothing has jumped.")),
    rows.length > MOST_ALERTS &&
      h(
        "details",
        h("summary", t("{n} more", { n: rows.length - MOST_ALERTS })),
        table(columns, rows.slice(MOST_ALERTS)),
      ),
  ];
}

const busiest = (health, tool) =>
  table(
    [
      [t("Tool"), (row) => tool(row.name)],
      [t("Calls"), (row) => count(row.totals.calls), "number"],
      [t("Success rate"), (row) => percent(row.totals.success_rate), "number"],
      [t("Rework"), (row) => percent(row.totals.rework_rate), "number.wide"],
    ],
    health.busiest,
    t("No calls in this period."),
  );
