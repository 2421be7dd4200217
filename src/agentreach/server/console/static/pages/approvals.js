import { get, outcomeOf, path, post } from "../api.js";
import { fill, h } from "../dom.js";
import { time } from "../format.js";
import { action, field, input } from "../forms.js";
import { t } from "../language.js";
import { callLink, outcomeView } from "../outcomes.js";
import { agentName, badge, empty, facts, heading, json, note, problem, warning } from "../parts.js";
import { poll } from "../poll.js";

export default async function approvals({ signal, may }) {
  const held = inbox(t("No call is waiting for you."), (approval) => approval.id, heldCall);
  const unknown = inbox(
    t("No write is in doubt."),
    (record) => record.trace_id,
    (record) => unknownWrite(record, may),
  );
  const trouble = h("div");
  const load = async () => {
    held.update((await get("v1/approvals")).approvals);
    unknown.update((await get("v1/admin/unknown")).records);
  };
  await load();
  poll(signal, load, (error) => fill(trouble, error && problem(error.message)));
  return [
    heading(t("Approvals")),
    trouble,
    h("h2", t("Held calls")),
    held.element,
    h("h2", t("Writes with unknown outcomes")),
    note(t("Reach cannot tell whether these ran. Check in the system that they went to, then say which.")),
    unknown.element,
  ];
}

/** Cards are added at the end and never taken away, so that no button moves under a pointer about to press it. */
function inbox(whenEmpty, idOf, draw) {
  const cards = new Map();
  const placeholder = h("div.card", empty(whenEmpty));
  const element = h("div.stack", { "aria-live": "polite" }, placeholder);
  const update = (items) => {
    const current = new Set(items.map(idOf));
    for (const item of items.filter((item) => !cards.has(idOf(item)))) {
      placeholder.remove();
      cards.set(idOf(item), element.appendChild(draw(item)));
    }
    for (const [id, card] of cards) {
      const choices = card.querySelector(".choices");
      if (!current.has(id) && choices && !choices.querySelector("[aria-busy]")) {
        conclude(choices, note(t("This was decided elsewhere, or has expired.")));
      }
    }
  };
  return { element, update };
}

function decideAsOperator(approval) {
  return (approve) => async (reason) => {
    const outcome = await outcomeOf(path`v1/approvals/${approval.id}`, { approve, reason });
    // With no trace id, it is the decision that was refused, and the call is as it was.
    if (outcome.error && !outcome.trace_id) throw new Error(outcome.error.message);
    return approve ? outcomeView(outcome) : badge("plain", t("Rejected. It did not run."));
  };
}

export function heldCall(approval, decide = decideAsOperator(approval)) {
  const details = [
    [t("Held because"), approval.reason],
    [t("Approver's role"), approval.approver],
    [t("Expires"), time(approval.expires_at)],
  ];
  return request(approval, details, [
    [t("Approve"), decide(true), "primary"],
    [t("Reject"), decide(false), "danger"],
  ]);
}

function unknownWrite(record, may) {
  const settle = (took_effect) => async (reason) => {
    await post(path`v1/admin/unknown/${record.trace_id}`, { took_effect, reason });
    return badge("plain", took_effect ? t("Settled: it took effect.") : t("Settled: it did not take effect."));
  };
  const details = [
    [t("Time"), may("auditor") ? callLink(record.trace_id, time(record.started)) : time(record.started)],
    [t("Error"), record.error?.message],
  ];
  return request(record, details, [
    [t("It took effect"), settle(true)],
    [t("It did not"), settle(false)],
  ]);
}

function request(call, details, options) {
  const reason = input("reason");
  const buttons = options.map(([label, work, kind]) =>
    action(label, async () => conclude(choices, await work(reason.value)), kind),
  );
  const choices = h("div.choices", field(t("Reason (optional)"), reason), buttons);
  const who = [
    [t("Agent"), agentName(call.agent)],
    [t("Session"), call.session],
    [t("Request"), call.intent],
  ];
  return h(
    "article.card.request",
    h("h3.name", call.tool),
    h("div.columns", facts([...who, ...details]), h("div", note(t("Arguments")), json(call.arguments))),
    (call.warnings ?? []).map(warning),
    choices,
  );
}

function conclude(choices, result) {
  const done = h("div", { tabindex: -1, style: { minHeight: `${choices.offsetHeight}px` } }, result);
  const focused = choices.contains(document.activeElement);
  choices.replaceWith(done);
  if (focused) done.focus();
}
