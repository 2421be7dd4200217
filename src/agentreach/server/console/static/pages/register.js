import { go } from "../address.js";
import { get, path, post } from "../api.js";
import { h } from "../dom.js";
import { confirmed, editor, field, form, input, select, submit } from "../forms.js";
import { diff } from "../health.js";
import { pretty } from "../json.js";
import { t } from "../language.js";
import { card, heading, link, note, tabs } from "../parts.js";
import { readJson } from "../trial.js";

export default async function register({ query }) {
  if (query.edit) return edit(query.edit);
  const importing = query.kind === "openapi";
  const kinds = [
    [link("register", t("An HTTP tool")), !importing],
    [link("register", t("An API description"), { kind: "openapi" }), importing],
  ];
  return [heading(t("Add tools")), tabs(t("Add tools"), kinds), card(null, importing ? description() : httpTool())];
}

const credential = () =>
  field(
    t("Credential (optional)"),
    input("credential"),
    t("The name of one in reach.yaml. Secrets are never typed here."),
  );

/** A form that begins with a name, and the `short` fields beside it. */
const named = (save, example, hint, short, ...rest) =>
  form(
    "stack",
    save,
    h("div.columns.sidebar", field(t("Name"), input("name", { required: true, placeholder: example }), hint), short),
    rest,
  );

function httpTool() {
  const save = async ({ name, description, method, url, credential, effect, schema }) => {
    const input = schema.trim() ? readJson(t("Input schema (optional)"), schema) : inputFrom(url);
    const http = { method, url, credential: credential || undefined };
    const { tools } = await get("v1/admin/tools", { q: name, limit: 1000 });
    if (tools.some((tool) => tool.name === name)) throw new Error(t("{name} exists already. Edit it on its page.", { name }));
    const tool = await post("v1/admin/tools", { name, description, input, http, effect: effect || undefined });
    go(path`tools/${tool.name}`);
  };
  const methods = ["GET", "POST", "PUT", "PATCH", "DELETE"].map((method) => [method, method]);
  const effects = [
    ["", t("Infer it")],
    ["read", t("read")],
    ["write", t("write")],
    ["destructive", t("destructive")],
  ];
  const url = input("url", { required: true, placeholder: "https://shop.example.com/orders/{order_id}" });
  return named(
    save,
    "query_order",
    t("Agents call the tool by this."),
    [
      field(t("Description"), input("description", { required: true }), t("Agents find the tool by this.")),
      field(t("Method"), select("method", methods)),
      field("URL", url, t("A name in braces takes the argument of that name.")),
      field(t("Effect"), select("effect", effects), t("A destructive call waits for approval.")),
      credential(),
    ],
    field(
      t("Input schema (optional)"),
      editor("schema", ""),
      t("JSON Schema. Without one, the arguments are those in the URL."),
    ),
    h("div.row", submit(t("Register, then test"))),
  );
}

/** An edit starts from the whole definition, so nothing is lost that the form for a new tool has no field for. */
async function edit(name) {
  const address = path`v1/admin/tools/${name}`;
  const { tool, editable } = await get(address);
  if (!editable) throw new Error(t("Only a tool that an operator registered here can be edited here."));
  const { name: _, ...definition } = editable;
  const save = async (given) => {
    const change = { version: tool.version, definition: readJson(t("Definition"), given.definition) };
    const preview = await post(`${address}/edit`, { ...change, preview: true });
    const shown = preview.diff ? diff(preview.diff) : note(t("Nothing has changed, unless it is a hidden secret."));
    if (!(await confirmed(t("Save these changes to {name}?", tool), t("Save"), shown))) return;
    await post(`${address}/edit`, change);
    go(path`tools/${name}`);
  };
  const hint = t("As in reach.yaml, in JSON. A value with [redacted] keeps its secret if you leave it alone.");
  return [
    heading(t("Edit {name}", tool), note(`v${tool.version}`)),
    card(
      null,
      form(
        "stack",
        save,
        field(t("Definition"), editor("definition", pretty(definition), 24), hint),
        h("div.row", submit(t("Review the changes")), link(path`tools/${name}`, t("Cancel"))),
      ),
    ),
  ];
}

function inputFrom(url) {
  const required = [...new Set(Array.from(url.matchAll(/\{([^{}]+)\}/g), (match) => match[1]))];
  return {
    type: "object",
    properties: Object.fromEntries(required.map((name) => [name, { type: "string" }])),
    required,
  };
}

function description() {
  const save = async ({ name, base_url, base_path, credential, spec }) => {
    const given = /^https?:\/\/\S+$/i.test(spec.trim()) ? { spec: spec.trim() } : { spec: "pasted", text: spec };
    const old = (await get("v1/admin/sources")).sources.find((source) => source.name === name);
    const loss = old && note(t("Its settings are replaced, and those of its {tools} tools that are not in this description go.", old));
    if (old && !(await confirmed(t("Replace the source {name}?", old), t("Replace"), loss))) return;
    const settings = { base_url, keep_base_path: base_path === "keep", credential: credential || undefined };
    await post("v1/admin/sources", { name, openapi: { ...given, ...settings } });
    go("tools", { source: name });
  };
  const spec = editor("spec", "", 8);
  spec.required = true;
  const base = input("base_url", { required: true, type: "url", placeholder: "https://billing.example.com" });
  return named(
    save,
    "billing",
    t("It begins the name of each tool."),
    [
      field(t("Base URL"), base),
      field(
        t("If that URL has no path"),
        select("base_path", [
          ["keep", t("Add the description's base path, such as /v2")],
          ["drop", t("Use it as it is")],
        ]),
      ),
    ],
    field(t("OpenAPI or Swagger"), spec, t("Its URL, or the whole JSON or YAML.")),
    credential(),
    h("div.row", submit(t("Import"))),
  );
}
