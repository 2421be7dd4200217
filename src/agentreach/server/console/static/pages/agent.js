// One agent's access: its grants, a form that gives it another, and the history of those changes.

import { get, path, post, request } from "../api.js";
import { h } from "../dom.js";
import { time } from "../format.js";
import { action, confirmed, editor, field, form, input, select, submit } from "../forms.js";
import { covered, grantColumns, patterns, terms } from "../grants.js";
import { parse } from "../json.js";
import { t } from "../language.js";
import { badge, card, heading, link, note, table } from "../parts.js";

export default async function agent({ id: name, query, may, refresh }) {
  const address = path`v1/admin/agents/${name}/grants`;
  const { grants, versions } = await get(address);
  const withdraw = ({ id, grant }) =>
    action(
      t("Withdraw"),
      async () => {
        const question = t("Withdraw {tools} from {name}?", { tools: patterns(grant).join(", "), name });
        const rest = note(t("The agent's other grants still apply, even a broad one with looser terms."));
        if (await confirmed(question, t("Withdraw"), rest)) await request("DELETE", `${address}/${id}`).then(refresh);
      },
      "quiet",
    );
  const columns = [...grantColumns(), ["", (row) => may() && row.id && withdraw(row), "number"]];
  const give = (given) => post(address, grantOf(given)).then(refresh);
  return [
    heading(name, link("calls", t("Calls"), { agent: name }), link("sessions", t("Sessions"), { agent: name })),
    card(
      t("Grants"),
      table(columns, grants, t("Nothing is granted.")),
      note(t("A call needs one grant that admits it. A grant that names a tool replaces those by glob or tag.")),
    ),
    h("div.columns.top", may() && card(t("Grant tools"), grantForm(query.tool, give)), history(versions)),
  ];
}

const grantForm = (tool, give) =>
  form(
    "stack",
    give,
    field(
      t("Tools"),
      input("tools", { value: tool, required: true }),
      t("Names, globs such as shop_*, or tags such as #billing, separated by commas."),
    ),
    field(t("Rate limit"), input("rate", { placeholder: "20/minute" })),
    field(
      t("Approval"),
      select("confirm", [
        ["", t("as the tool says")],
        ["true", t("always needs approval")],
        ["false", t("never needs approval")],
      ]),
    ),
    field(
      t("Constraints, as JSON"),
      editor("constraints", "", 4),
      t("Any of where, bind, only, limits and confirm, as in reach.yaml. For example: {example}", {
        example: '{"where": {"amount": {"max": 100}}}',
      }),
    ),
    h("div.row", submit(t("Grant"))),
  );

function grantOf({ tools, rate, confirm, constraints }) {
  const words = tools.split(/[\s,，、]+/).filter(Boolean);
  const [names, tags] = [false, true].map((isTag) => words.filter((word) => word.startsWith("#") === isTag));
  const fields = {
    ...(names.length > 0 && { tools: names }),
    ...(tags.length > 0 && { tags: tags.map((tag) => tag.slice(1)) }),
    ...(rate && { rate }),
    ...(confirm && { confirm: confirm === "true" }),
  };
  const written = objectOf(constraints.trim() || "{}");
  const name = Object.keys(fields).find((key) => key in written);
  if (name) throw new Error(t("{name} is given both in its field and in the constraints. Keep one.", { name }));
  return { ...fields, ...written };
}

function objectOf(text) {
  let value;
  try {
    value = parse(text);
  } catch {
    // The message below covers this too.
  }
  if (value?.constructor !== Object) throw new Error(t("The constraints must be a JSON object."));
  return value;
}

function history(versions) {
  const changed = (tone, label) => (grant) => h("div", badge(tone, label), covered(grant), terms(grant));
  const columns = [
    [t("Version"), ({ version, created, by }) => [h("b", `v${version}`), note(`${time(created)} · ${by}`)]],
    [
      t("What changed"),
      ({ added, withdrawn }) => [
        added.map(changed("good", t("granted"))),
        withdrawn.map(changed("bad", t("withdrawn"))),
      ],
    ],
  ];
  return card(t("Versions"), table(columns, versions, t("No grant has been given here yet.")));
}
