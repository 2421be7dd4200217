import { path, post, withQuery } from "../api.js";
import { h } from "../dom.js";
import { editor, field, form, input, select, submit } from "../forms.js";
import { t } from "../language.js";
import { card, heading, link, tabs } from "../parts.js";
import { readJson } from "../trial.js";

export default async function register({ query }) {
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
    const tool = await post("v1/admin/tools", { name, description, input, http, effect: effect || undefined });
    location.hash = path`#/tools/${tool.name}`;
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
    t("A name that exists gets a new version."),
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

function inputFrom(url) {
  const required = [...new Set(Array.from(url.matchAll(/\{([^{}]+)\}/g), (match) => match[1]))];
  return {
    type: "object",
    properties: Object.fromEntries(required.map((name) => [name, { type: "string" }])),
    required,
  };
}

function description() {
  const save = async ({ name, base_url, credential, spec }) => {
    const given = /^https?:\/\/\S+$/i.test(spec.trim()) ? { spec: spec.trim() } : { spec: "pasted", text: spec };
    await post("v1/admin/sources", { name, openapi: { ...given, base_url, credential: credential || undefined } });
    location.hash = withQuery("#/tools", { source: name });
  };
  const spec = editor("spec", "", 8);
  spec.required = true;
  const base = input("base_url", { required: true, type: "url", placeholder: "https://billing.example.com" });
  return named(
    save,
    "billing",
    t("It begins the name of each tool."),
    field(t("Base URL"), base),
    field(t("OpenAPI or Swagger"), spec, t("Its URL, or the whole JSON or YAML.")),
    credential(),
    h("div.row", submit(t("Import"))),
  );
}
