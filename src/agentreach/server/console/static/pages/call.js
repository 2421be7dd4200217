import { get } from "../api.js";
import { h } from "../dom.js";
import { caveats, guardHold, script } from "../explanations.js";
import { count, duration, time } from "../format.js";
import { parse } from "../json.js";
import { t } from "../language.js";
import { callLink, fateView, recordBadge, statusBadge, statuses, subject } from "../outcomes.js";
import {
  agentName,
  card,
  empty,
  facts,
  heading,
  json,
  link,
  note,
  problem,
  sessionLink,
  text,
  toolLink,
} from "../parts.js";
import { errorLabel, phrase } from "../phrases.js";

/** In the order of the pipeline. */
const stages = () => ({
  audit: t("Record"),
  resolve: t("Find the tool"),
  gate: t("Grants and arguments"),
  replay: t("Replay and cache"),
  placeholders: t("Hidden values"),
  guard: t("Request guard"),
  limits: t("Limits and approval"),
  guard: t("Request guard"),
  approval: t("Approval"),
  journal: t("Journal"),
  queue: t("Queue"),
  adapter: t("Back end"),
  steps: t("Steps"),
  poll: t("Wait for the job"),
  retry: t("Wait to retry"),
  read: t("Read the stored result"),
  redact: t("Redact"),
  fallback: t("Fallback"),
  view: t("Shape the result"),
});

export default async function call({ id }) {
  const [own, family] = await Promise.all([
    get("v1/admin/calls", { trace_id: id, limit: 1 }),
    get("v1/admin/calls", { trace_id: id.split(".")[0], limit: 200 }),
  ]);
  const record = own.records.find((each) => each.trace_id === id);
  if (!record) throw new Error(t("No call has this trace id."));
  if (record.status === "change") return change(record);
  const related = family.records.filter((each) => each.status !== "change");
  const older = family.next && h("p", link("calls", t("Older calls →"), { trace_id: id.split(".")[0], cursor: family.next }));
  return [
    heading(subject(record), recordBadge(record)),
    record.fate && record.fate.state !== "pending" && card(t("What happened later"), fateView(record.fate, true)),
    record.error && problem(record.error),
    guardHold(record),
    caveats(record),
    script(record),
    h("div.columns", card(t("Who and when"), summary(record)), card(t("Arguments"), json(record.arguments))),
    related.length > 1 && card(t("Related calls"), older, tree(related, id)),
    card(t("Where the time went"), waterfall(record)),
    h("div.columns", card(t("Raw result"), raw(record)), card(t("What the model saw"), shown(record))),
    h("details", h("summary", t("The whole record")), json(record)),
  ];
}

const change = (record) => [
  heading(subject(record), statusBadge(record)),
  card(
    null,
    facts([
      [t("Operator"), record.operator],
      [t("Time"), time(record.started)],
    ]),
    json(record.detail),
  ),
];

function summary(record) {
  const { approval, version } = record;
  return facts([
    [t("Agent"), agentName(record.agent)],
    [t("Session"), record.session && sessionLink(record.session, record.agent)],
    [t("User"), record.user],
    [t("Tenant"), record.tenant],
    [t("Operator"), record.operator],
    [t("Tool"), version && [toolLink(record.tool), ` v${version}`]],
    [t("Request"), record.intent],
    [t("Time"), `${time(record.started)} · ${duration(record.microseconds / 1000)}`],
    [t("Came through"), record.door && [phrase(record.door), " · ", phrase(record.route)]],
    [t("Held because"), approval?.id && phrase(approval.reason)],
    [
      approval?.approved ? t("Approved by") : t("Rejected by"),
      approval?.by && [approval.by, approval.on_behalf_of, approval.reason].filter(Boolean).join(" · "),
    ],
    [t("Replay of"), record.replay_of && callLink(record.replay_of, record.replay_of)],
    [t("Trace id"), h("span.name", record.trace_id)],
  ]);
}

/** Each row is a label, a start and a length in microseconds, and a tone. */
function bars(rows) {
  const whole = Math.max(...rows.map(([, start, length]) => start + length), 1);
  const share = (microseconds) => `${(100 * microseconds) / whole}%`;
  return h(
    "ol.waterfall",
    rows.map(([label, start, length, tone]) =>
      h(
        "li",
        h("span", label),
        h("span.track", h(`i.${tone}`, { style: { left: share(start), width: share(length) } })),
        h("span.number", duration(length / 1000)),
      ),
    ),
  );
}

/** The record has each stage's total, so the waits between attempts are drawn as equal. */
function waterfall({ stages: spent = {}, attempts = [] }) {
  const names = stages();
  const steps = Object.keys({ ...names, ...spent })
    .filter((name) => name in spent)
    .flatMap((name) => {
      if (!attempts.length || !["adapter", "retry"].includes(name))
        return [[names[name] ?? name, spent[name], "plain"]];
      if (name === "retry") return attempts.length > 1 ? [] : [[names.retry, spent.retry, "warn"]];
      return attempts.flatMap(({ microseconds, error }, at) => [
        ...(at ? [[names.retry, (spent.retry ?? 0) / (attempts.length - 1), "warn"]] : []),
        [[t("Attempt {n}", { n: at + 1 }), error && ` · ${errorLabel(error)}`], microseconds, error ? "bad" : "good"],
      ]);
    });
  let elapsed = 0;
  return bars(steps.map(([label, length, tone]) => [label, (elapsed += length) - length, length, tone]));
}

/** A call made beneath another continues its trace id with a dot. */
function tree(records, current) {
  const first = Math.min(...records.map((record) => Date.parse(record.started)));
  const known = new Set(records.map((record) => record.trace_id));
  const parentOf = (id) => {
    const above = id.slice(0, Math.max(id.lastIndexOf("."), 0));
    return !above || known.has(above) ? above : parentOf(above);
  };
  const beneath = (parent, depth) =>
    records
      .filter((record) => parentOf(record.trace_id) === parent)
      .sort((a, b) => a.started.localeCompare(b.started))
      .flatMap((record) => {
        const name = record.trace_id === current ? h("b", record.tool) : callLink(record.trace_id, record.tool);
        const label = h(
          "span.row",
          { style: { paddingLeft: `${depth}em` } },
          depth > 0 && "↳",
          name,
          recordBadge(record),
          record.line && note(t("line {line}", record)),
        );
        const row = [
          label,
          1000 * (Date.parse(record.started) - first),
          record.microseconds,
          statuses()[record.status]?.[0] ?? "plain",
        ];
        return [row, ...beneath(record.trace_id, depth + 1)];
      });
  return bars(beneath("", 0));
}

function raw({ result, tokens }) {
  if (!result) return empty(t("There is no result."));
  const size =
    t("{n} bytes", { n: count(result.size) }) + (tokens ? ` · ${t("{n} tokens", { n: count(tokens.raw) })}` : "");
  try {
    return [note(size), json(parse(result.head))];
  } catch {
    return [note(size, " · ", t("the audit keeps the first 8 KB")), text(result.head)];
  }
}

/** A record has no `shown` when the text was the result itself, and null when masks keep the text out of the audit. */
function shown({ shown, shortened, tokens, result, status, route }) {
  if (shortened?.shown) return [note(t("The audit keeps only the start.")), text(shortened.shown.head)];
  if (shown) return [tokens && note(t("{n} tokens", { n: count(tokens.shown) })), text(shown)];
  if (shown === null) return empty(t("The text is not recorded, because it holds values that are masked from the audit."));
  if (["fallback", "plan", "script", "poll", "page"].includes(route))
    return empty(t("The model reads only the answer of the call above this one."));
  if (shown === "" || status !== "ok" || !result) return empty(t("No text was recorded."));
  try {
    const data = parse(result.head);
    return [note(t("The result itself.")), text(typeof data === "string" ? data : result.head)];
  } catch {
    return [note(t("The result itself."), " ", t("The audit keeps only the start.")), text(result.head)];
  }
}
