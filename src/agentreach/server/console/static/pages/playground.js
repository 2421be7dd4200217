import { get, post } from "../api.js";
import { fill, h } from "../dom.js";
import { fixed, percent } from "../format.js";
import { t } from "../language.js";
import { effectBadge } from "../outcomes.js";
import {
  action,
  badge,
  card,
  empty,
  field,
  form,
  heading,
  input,
  note,
  select,
  submit,
  table,
  toolLink,
} from "../parts.js";
import { trial } from "../trial.js";

export default async function playground() {
  const { agents } = await get("v1/admin/agents");
  const chooser = select("agent", [["", t("(owner)")], ...agents.map(({ name }) => [name, name])]);
  const [results, lessons] = [h("div.stack", { "aria-live": "polite" }), h("div.stack")];
  const chosen = () => chooser.value || null;

  async function rank(text, agent = chosen()) {
    const ranking = await post("v1/admin/playground/explain", { agent, text });
    const teach = async (tool) => {
      remember(await post("v1/admin/learned", { agent, text, tool }));
      await rank(text, agent);
    };
    const other = form(
      "choices",
      (given) => teach(given.tool),
      field(t("It meant another tool"), input("tool", { required: true })),
      h("button", t("Teach")),
    );
    const cards = ranking.candidates.map((each) => candidate(each, ranking.fused, teach, { agent, intent: text }));
    fill(
      results,
      cards.length ? [verdict(ranking), cards] : card(null, empty(t("None of this agent's tools fits the request."))),
      card(null, other),
    );
  }

  function remember(learned) {
    const forget = (tool) => async () => remember(await post("v1/admin/learned/forget", { agent: chosen(), tool }));
    const columns = [
      [t("Request"), (lesson) => lesson.request],
      [t("Tool"), (lesson) => toolLink(lesson.tool)],
      [t("Learned from"), (lesson) => (lesson.taught ? t("a correction") : t("a call")), "wide"],
      ["", (lesson) => action(t("Forget this tool"), forget(lesson.tool), "quiet"), "number"],
    ];
    const everything = () => confirm(t("Forget all that routing has learned from this agent?")) && forget(null)();
    const known = learned.lessons.length + Object.keys(learned.calls).length > 0;
    fill(
      lessons,
      table(columns, learned.lessons.slice(-100).reverse(), t("No request has been learned.")),
      known && h("div.row", action(t("Forget everything"), everything, "danger")),
    );
  }

  const recall = async () => remember(await get("v1/admin/learned", { agent: chosen() }));
  chooser.addEventListener("change", () => (fill(results), recall()));
  await recall();
  const request = input("text", { required: true, autofocus: true, placeholder: t("Where is my parcel?") });
  return [
    heading(t("Playground")),
    card(
      null,
      form(
        "choices",
        (given) => rank(given.text),
        field(t("As agent"), chooser),
        field(t("Request"), request),
        submit(t("Find tools")),
      ),
    ),
    results,
    card(t("What routing has learned from this agent"), lessons),
  ];
}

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
