// How a call ended, wherever one is shown.

import { path } from "./api.js";
import { h } from "./dom.js";
import { duration, time } from "./format.js";
import { language, t } from "./language.js";
import { agentName, badge, link, note, problem, sessionLink, table, text } from "./parts.js";
import { errorLabel, phrase } from "./phrases.js";

/** Tone and label, by status. */
export const statuses = () => ({
  ok: ["good", t("succeeded")],
  error: ["bad", t("failed")],
  needs_approval: ["warn", t("held")],
  needs_auth: ["warn", t("needs an account")],
  needs_input: ["warn", t("needs input")],
  candidates: ["warn", t("ambiguous")],
  pending: ["plain", t("pending")],
  running: ["plain", t("running")],
  cancelled: ["plain", t("cancelled")],
  change: ["plain", t("operator's change")],
});

export function statusBadge({ status, code, error }) {
  const [tone, label] = statuses()[status] ?? ["plain", status];
  const failure = code ?? error?.code;
  return badge(tone, failure ? errorLabel(failure) : label);
}

/** Tone and label of what later became of a held call, or of a write whose outcome was unknown. */
const fates = () => ({
  pending: ["warn", t("held")],
  approved: ["good", t("approved")],
  rejected: ["plain", t("rejected")],
  withdrawn: ["plain", t("withdrawn")],
  expired: ["plain", t("expired")],
  lapsed: ["plain", t("expired or withdrawn")],
  resumed: ["good", t("resumed")],
  took_effect: ["good", t("took effect")],
  no_effect: ["plain", t("did not take effect")],
});

/** A fate, and how the call ended if it went on to run. */
export const fateBadge = (fate) => h("span.row", badge(...fates()[fate.state]), fate.status && statusBadge(fate));

/** A fate with who decided, when and why. With `linked`, it leads to the record of what happened next. */
export const fateView = (fate, linked) =>
  h(
    "div.row.fate",
    fateBadge(fate),
    fate.at && note([fate.by, time(fate.at)].filter(Boolean).join(" · ")),
    fate.reason && h("div", fate.state === "withdrawn" ? phrase(fate.reason) : fate.reason),
    ["rejected", "withdrawn", "expired", "lapsed"].includes(fate.state) && note(t("It did not run.")),
    linked && fate.trace_id && callLink(fate.trace_id, t("See what happened next")),
  );

/** How a recorded call stands now. */
export const recordBadge = (record) => (record.fate ? fateBadge(record.fate) : statusBadge(record));

export function effectBadge(effect) {
  const effects = { read: ["plain", t("read")], write: ["warn", t("write")], destructive: ["bad", t("destructive")] };
  return badge(...effects[effect]);
}

/** What a record is about: a tool, an operator's change, or a request that never became a call. */
export const subject = ({ tool, action, target }) =>
  action ? [phrase(action, t("operator's change")), " ", target] : tool || t("Refused request");

export const callLink = (traceId, label) => link(path`calls/${traceId}`, label);

export const callTable = (records, whenEmpty) =>
  table(
    [
      [t("Time"), (call) => callLink(call.trace_id, time(call.started)), "tight"],
      [t("Tool"), subject, "name"],
      [t("Outcome"), recordBadge],
      [t("Agent"), (call) => (call.action ? call.operator : agentName(call.agent)), "wide"],
      [t("Session"), (call) => call.session && sessionLink(call.session, call.agent), "wide"],
      [t("Duration"), (call) => !call.action && duration(call.microseconds / 1000), "number.wide"],
    ],
    records,
    whenEmpty,
  );

/** Reach words a refusal or a hold for the model, in English. A reader of another language gets a translation. */
export function modelText({ text: said, error, approval }) {
  if (language() === "en" || !(error || approval)) return text(said);
  return error ? problem(error) : h("div", `${t("Held because")}: `, phrase(approval.reason));
}

export const outcomeView = (outcome) =>
  h(
    "div.stack",
    h(
      "div.row",
      statusBadge(outcome),
      outcome.trace_id && callLink(outcome.trace_id, t("See the call")),
      outcome.approval && link("approvals", t("Decide on it")),
    ),
    outcome.text ? modelText(outcome) : note(t("The result is empty.")),
  );
