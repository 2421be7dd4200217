import { go } from "../address.js";
import { get, post } from "../api.js";
import { h } from "../dom.js";
import { fixed, percent } from "../format.js";
import { action, confirmed, field, form, input, select, submit } from "../forms.js";
import { t } from "../language.js";
import { effectBadge } from "../outcomes.js";
import { badge, card, empty, facts, heading, note, table, toolLink } from "../parts.js";
import { trial } from "../trial.js";

/** The address holds the agent and the request, so Back and a reload show the same ranking. */
export default async function playground({ query, refresh }) {
  const [agent, text] = [query.agent ?? null, query.text];
  const [{ agents }, learned, ranking] = await Promise.all([
    get("v1/admin/agents"),
    get("v1/admin/learned", { agent }),
    text && post("v1/admin/playground/explain", { agent, text }),
  ]);
  const chooser = select("agent", [["", t("(owner)")], ...agents.map(({ name }) => [name, name])], agent);
  const request = input("text", { required: true, autofocus: true, value: text, placeholder: t("Where is my parcel?") });
  chooser.addEventListener("change", () => go("playground", { agent: chooser.value, text: request.value.trim() }));
  return [
    heading(t("Playground")),
    card(
      null,
      form(
        "choices",
        (given) => go("playground", given),
        field(t("As agent"), chooser),
        field(t("Request"), request),
        submit(t("Find tools")),
      ),
    ),
    ranking && results(ranking, agent, text, refresh),
    card(t("What routing has learned from this agent"), lessons(learned, agent, refresh)),
  ];
}

function results(ranking, agent, text, refresh) {
  const teach = (tool) => post("v1/admin/learned", { agent, text, tool }).then(() => refresh());
  const other = form(
    "choices",
    (given) => teach(given.tool),
    field(t("It meant another tool"), input("tool", { required: true })),
    h("button", t("Teach")),
  );
  const cards = ranking.candidates.map((each) => candidate(each, ranking.fused, teach, { agent, intent: text }));
  const none = card(null, empty(t("None of this agent's tools fits the request.")));
  return [cards.length ? [verdict(ranking), legend(ranking), cards] : none, card(null, other)];
}

function lessons(learned, agent, refresh) {
  const forget = (tool, question) => async () =>
    (await confirmed(question, t("Forget"))) && post("v1/admin/learned/forget", { agent, tool }).then(() => refresh());
  const forgetTool = (lesson) => forget(lesson.tool, t("Forget every request that was learned for {tool}?", lesson));
  const columns = [
    [t("Request"), (lesson) => lesson.request],
    [t("Tool"), (lesson) => toolLink(lesson.tool)],
    [t("Learned from"), (lesson) => (lesson.taught ? t("a correction") : t("a call")), "wide"],
    ["", (lesson) => action(t("Forget this tool"), forgetTool(lesson), "quiet"), "number"],
  ];
  const everything = forget(null, t("Forget all that routing has learned from this agent?"));
  const known = learned.lessons.length + Object.keys(learned.calls).length > 0;
  return [
    table(columns, learned.lessons.slice(-100).reverse(), t("No request has been learned.")),
    known && h("div.row", action(t("Forget everything"), everything, "danger")),
  ];
}

const legend = ({ fused }) =>
  h(
    "details",
    h("summary", t("What the scores mean")),
    facts([
      [t("Score"), t("How well the tool fits, from 0 to 1. Tools are ranked by the sum of the parts below.")],
      [t("Words"), t("Words that the request and the tool share.")],
      [t("Meaning"), fused && t("How close the two are in meaning, by the embedding model.")],
      [t("Operation"), t("Whether the tool does what the request asks, such as to list, create or delete.")],
      [t("Learned"), t("This agent's corrections and past calls. It is negative for a tool that is wrongly picked.")],
      [t("Standing"), t("The tool's priority, and how fully it is described.")],
    ]),
  );

const verdict = ({ confident, probability }) =>
  h(
    "div.row",
    confident ? badge("good", t("confident")) : badge("warn", t("not confident")),
    note(t("The chance that the first is right: {n}", { n: percent(probability) })),
  );

function candidate({ tool, reason }, fused, teach, caller) {
  const terms = [
    [t("Words"), reason.lexical],
    fused && [t("Meaning"), reason.dense],
    [t("Learned"), reason.learned],
    [t("Operation"), reason.operation],
    [t("Standing"), reason.standing],
  ];
  return h(
    "article.card",
    h(
      "div.heading",
      h("div.row", h("h3", toolLink(tool.name)), effectBadge(tool.effect)),
      h(
        "div.row",
        action(t("This is the one"), () => teach(tool.name)),
      ),
    ),
    tool.description && h("p.clipped", tool.description),
    h(
      "p.row.terms",
      h("meter", { value: reason.score, "aria-label": t("Score") }),
      h("b", `${t("Score")} ${fixed(reason.score)}`),
      reason.rule
        ? h("span", t("Placed by the rule {rule}", { rule: reason.rule }))
        : terms.map((term) => term && h("span", `${term[0]} ${fixed(term[1])}`)),
      reason.part && h("span", t("For the part “{part}”", { part: reason.part })),
    ),
    h("details", h("summary", t("Run it")), trial(tool.name, tool.input, caller)),
  );
}
