import { nextPage } from "../address.js";
import { get, outcomeOf, path, post, refusal } from "../api.js";
import { fill, h } from "../dom.js";
import { time } from "../format.js";
import { action, field, input } from "../forms.js";
import { t } from "../language.js";
import { callLink, fateView, modelText } from "../outcomes.js";
import { agentName, card, empty, facts, heading, json, link, note, problem, table, tabs, warning } from "../parts.js";
import { errorLabel, phrase } from "../phrases.js";
import { poll } from "../poll.js";

export default async function approvals({ query, signal, may }) {
  const views = tabs(t("Approvals"), [
    [link("approvals", t("Waiting")), query.view !== "history"],
    [link("approvals", t("Your decisions"), { view: "history" }), query.view === "history"],
  ]);
  return [heading(t("Approvals"), views), await (query.view === "history" ? decisions(query, may) : waiting(signal, may))];
}

async function waiting(signal, may) {
  const held = inbox(t("No call is waiting for you."), may, {
    address: (approval) => path`v1/admin/approvals/${approval.id}`,
    draw: (approval) => heldCall(approval, decideAsOperator(approval, may)),
  });
  const unknown = inbox(t("No write is in doubt."), may, {
    address: (record) => path`v1/admin/unknown/${record.trace_id}`,
    draw: (record) => unknownWrite(record, may),
  });
  const trouble = h("div");
  const load = async () => {
    await held.update((await get("v1/approvals")).approvals);
    await unknown.update((await get("v1/admin/unknown")).records);
  };
  await load();
  poll(signal, load, (error) => fill(trouble, error && problem(error)));
  return [
    trouble,
    h("h2", t("Held calls")),
    held.element,
    h("h2", t("Writes with unknown outcomes")),
    note(t("Reach cannot tell whether these ran. Check in the system that they went to, then say which.")),
    unknown.element,
  ];
}

async function decisions({ cursor }, may) {
  const page = await get("v1/admin/decisions", { cursor });
  const columns = [
    [t("Tool"), (each) => each.tool, "name"],
    [t("Agent"), (each) => agentName(each.agent), "wide"],
    [t("Arguments"), (each) => json(each.arguments), "wide"],
    [t("Outcome"), (each) => fateView(each.fate, may("auditor"))],
  ];
  const whenEmpty = page.next ? t("You decided nothing among these calls.") : t("You have decided nothing yet.");
  return card(null, table(columns, page.decisions, whenEmpty), nextPage(t("Older decisions →"), page.next));
}

/**
 * Cards are added at the end and never taken away, so that no button moves under a pointer about to press it. The card
 * of an item that has left the list shows its fate, which is read from the item's `address`.
 */
function inbox(whenEmpty, may, { address, draw }) {
  const cards = new Map();
  const placeholder = h("div.card", empty(whenEmpty));
  const element = h("div.stack", { "aria-live": "polite" }, placeholder);
  const update = async (items) => {
    const current = new Set(items.map(address));
    for (const item of items.filter((item) => !cards.has(address(item)))) {
      placeholder.remove();
      cards.set(address(item), element.appendChild(draw(item)));
    }
    for (const [from, card] of cards) {
      const open = () => !card.querySelector("[aria-busy]") && card.querySelector(".choices, .unfinished");
      if (current.has(from) || !open()) continue;
      const fate = await get(from).catch((error) => (error.code === "not_found" ? null : Promise.reject(error)));
      if (!open() || fate?.state === "pending") continue;
      const shown = fate ? fateView(fate, may("auditor")) : note(t("This call is no longer on record."));
      conclude(open(), shown).classList.toggle("unfinished", fate?.status === "running");
    }
  };
  return { element, update };
}

function decideAsOperator(approval, may = () => false) {
  return (approve) => async (reason) => {
    const outcome = await outcomeOf(path`v1/approvals/${approval.id}`, { approve, reason }).catch((error) => error);
    // The answer may have been lost, and for a step it is the whole plan's. The fate is this call's own.
    const fate = await get(path`v1/admin/approvals/${approval.id}`).catch(() => null);
    if (!fate || fate.state === "pending") {
      if (outcome instanceof Error) throw outcome;
      // With no trace id, it is the decision that was refused, and the call is as it was.
      if (outcome.error && !outcome.trace_id) throw refusal(outcome.error);
    }
    const after = outcome.approval
      ? note(t("The work went on, and {tool} now waits for approval.", outcome.approval))
      : approve && outcome.trace_id && outcome.text && modelText(outcome);
    const finished = fate && fate.status !== "running";
    return h(`div.stack.${finished ? "" : "unfinished"}`, fate && fateView(fate, may("auditor")), after);
  };
}

export function heldCall(approval, decide = decideAsOperator(approval)) {
  const details = [
    [t("Held because"), phrase(approval.reason)],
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
    const address = path`v1/admin/unknown/${record.trace_id}`;
    await post(address, { took_effect, reason });
    return fateView(await get(address), may("auditor"));
  };
  const details = [
    [t("Time"), may("auditor") ? callLink(record.trace_id, time(record.started)) : time(record.started)],
    [t("Error"), phrase(record.error?.message, errorLabel("outcome_unknown"))],
  ];
  return request(record, details, [
    [t("It took effect"), settle(true)],
    [t("It did not"), settle(false)],
  ]);
}

function request(call, details, options) {
  const reason = input("reason");
  const buttons = options.map(([label, work, kind]) =>
    action(label, async () => void conclude(choices, await work(reason.value)), kind),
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
  return done;
}
