// How a call ended, wherever one is shown.

import { path } from "./api.js";
import { h } from "./dom.js";
import { duration, time } from "./format.js";
import { t } from "./language.js";
import { agentName, badge, link, note, sessionLink, table, text } from "./parts.js";
import { errorLabel } from "./phrases.js";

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

export function effectBadge(effect) {
  const effects = { read: ["plain", t("read")], write: ["warn", t("write")], destructive: ["bad", t("destructive")] };
  return badge(...effects[effect]);
}

/** What a record is about: a tool, an operator's change, or a request that never became a call. */
export const subject = ({ tool, action, target }) => (action ? `${action} ${target}` : tool || t("Refused request"));

export const callLink = (traceId, label) => link(path`calls/${traceId}`, label);

export const callTable = (records, whenEmpty) =>
  table(
    [
      [t("Time"), (call) => callLink(call.trace_id, time(call.started)), "tight"],
      [t("Tool"), subject, "name"],
      [t("Outcome"), statusBadge],
      [t("Agent"), (call) => (call.action ? call.operator : agentName(call.agent)), "wide"],
      [t("Session"), (call) => call.session && sessionLink(call.session, call.agent), "wide"],
      [t("Duration"), (call) => !call.action && duration(call.microseconds / 1000), "number.wide"],
    ],
    records,
    whenEmpty,
  );

export const outcomeView = (outcome) =>
  h(
    "div.stack",
    h(
      "div.row",
      statusBadge(outcome),
      outcome.trace_id && callLink(outcome.trace_id, t("See the call")),
      outcome.approval && link("approvals", t("Decide on it")),
    ),
    outcome.text ? text(outcome.text) : note(t("The result is empty.")),
  );
