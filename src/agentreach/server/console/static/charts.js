import { get } from "./api.js";
import { h } from "./dom.js";
import { count, day, duration, hour } from "./format.js";
import { t } from "./language.js";
import { card, empty } from "./parts.js";

const HOUR = 3_600_000;

/** Totals are kept by the hour. In a zone such as India's, a day therefore begins at the first whole hour of UTC. */
export const figures = (days, tool) =>
  get("v1/admin/figures", { days, tool, utc_offset: Math.floor(-new Date().getTimezoneOffset() / 60) });

/** The period of some figures as a filter of calls, which means the same calls for every reader. */
export function periodOf({ series }) {
  const [first, second, last] = [0, 1, -1].map((at) => Date.parse(series.at(at).start));
  return { since: new Date(first).toISOString(), until: new Date(last + second - first).toISOString() };
}

/** The two charts of a period: its calls, and their latency. */
export function curves({ totals, series }, days) {
  // A day is named by its noon, which is on the same date whatever the zone or a change of the clocks.
  const label = ({ start }) => (days === 1 ? hour(start) : day(Date.parse(start) + 12 * HOUR));
  const calls = [
    ["good", t("succeeded"), (of) => of.ok],
    ["plain", t("other"), (of) => of.calls - of.ok - of.failed],
    ["bad", t("failed"), (of) => of.failed],
  ];
  const latency = [
    ["first", "p50", (of) => of.p50],
    ["second", "p95", (of) => of.p95],
  ];
  const draw = (shapes, lines, peak, format) =>
    totals.calls
      ? chart(series, label, lines, format, ceiling(series.map(peak)), shapes)
      : empty(t("No calls in this period."));
  return h(
    "div.columns",
    card(
      days === 1 ? t("Calls per hour") : t("Calls per day"),
      draw(bars, calls, (at) => at.totals.calls, count),
    ),
    card(
      t("Latency"),
      draw(paths, latency, (at) => at.totals.p95, duration),
    ),
  );
}

/** A line with no scale, of values that may have gaps. */
export function sparkline(values) {
  const known = values.filter((value) => value != null);
  const [low, high] = [Math.min(...known), Math.max(...known)];
  const span = Math.max(high - low, 0.05);
  const heights = values.map((value) => (value == null ? null : 0.5 + (0.8 * (value - (low + high) / 2)) / span));
  return h("div.spark", known.length > 1 && line("first", heights));
}

function chart(series, label, lines, format, top, shapes) {
  const told = (point) =>
    `${label(point)}: ${lines.map(([, name, of]) => `${name} ${format(of(point.totals))}`).join(", ")}`;
  const every = Math.ceil(series.length / (innerWidth < 1200 ? 4 : 7));
  return h(
    "figure.chart",
    h(
      "figcaption",
      lines.map(([tone, name]) => h(`span.key.${tone}`, name)),
    ),
    h(
      "div.scale",
      { "aria-hidden": "true" },
      [top, top / 2, 0].map((value) => h("span", format(value))),
    ),
    h(
      "div.plot",
      shapes(series, lines, top),
      h(
        "div.slots",
        series.map((point) => h("div.hover", { role: "img", title: told(point) })),
      ),
    ),
    h(
      "div.slots.axis",
      { "aria-hidden": "true" },
      series.map((point, at) => h("span", at % every === 0 && label(point))),
    ),
  );
}

const bars = (series, lines, top) =>
  h(
    "div.slots",
    series.map((point) =>
      h(
        "div.bar",
        lines.map(([tone, , of]) => h(`i.${tone}`, { style: { height: `${(100 * of(point.totals)) / top}%` } })),
      ),
    ),
  );

const paths = (series, lines, top) =>
  lines.map(([tone, , of]) =>
    line(
      tone,
      series.map(({ totals }) => (of(totals) == null ? null : of(totals) / top)),
    ),
  );

/** Heights are from 0 to 1. A dot is a line of no length with round ends. Only a point between two gaps gets one. */
function line(tone, heights) {
  const step = (height, at) => `${heights[at - 1] == null ? "M" : "L"}${at + 0.5} ${1 - height}h0`;
  const d = heights.map((height, at) => (height == null ? "" : step(height, at))).join("");
  const box = { viewBox: `0 0 ${heights.length} 1`, preserveAspectRatio: "none", "aria-hidden": "true" };
  const alone = (height, at) => height != null && heights[at - 1] == null && heights[at + 1] == null;
  const dots = heights.map((height, at) => (alone(height, at) ? step(height, at) : "")).join("");
  return h(`svg.line.${tone}`, box, h("path", { d }), h("path.dots", { d: dots }));
}

/** A round number above the values, whose half is round too. */
function ceiling(values) {
  const peak = Math.max(...values) || 1;
  const power = 10 ** Math.floor(Math.log10(peak));
  return [2, 4, 6, 8, 10].map((times) => times * power).find((round) => round >= peak);
}
