// The form that makes a real call, in the playground and on a tool's page.

import { outcomeOf } from "./api.js";
import { h } from "./dom.js";
import { editor, field, form, submit } from "./forms.js";
import { parse, pretty } from "./json.js";
import { t } from "./language.js";
import { outcomeView } from "./outcomes.js";
import { note } from "./parts.js";

const BLANKS = { string: "", integer: 0, number: 0, boolean: false, array: [], object: {} };

export function readJson(label, written) {
  try {
    return parse(written.trim() || "{}");
  } catch (error) {
    throw new Error(t("{label}: this is not valid JSON. {cause}", { label, cause: error.message }));
  }
}

/** What is typed is kept in the tab's history, and not in the address, since arguments may be private. */
export function trial(name, schema, { agent, intent } = {}) {
  const draft = (part, blank, rows) => {
    const key = `${name} ${part}`;
    const box = editor(part, history.state?.[key] ?? blank, rows);
    box.addEventListener("change", () => history.replaceState({ ...history.state, [key]: box.value }, ""));
    return box;
  };
  const call = async (given) => {
    const body = {
      agent,
      intent,
      tool: name,
      arguments: readJson(t("Arguments"), given.arguments),
      context: readJson(t("Session context"), given.context ?? ""),
    };
    return outcomeView(await outcomeOf("v1/admin/playground/call", body));
  };
  return form(
    "stack",
    call,
    field(t("Arguments"), draft("arguments", pretty(blank(schema)), 4)),
    agent && field(t("Session context"), draft("context", "{}", 1), t("What the host would have set, as JSON.")),
    h("div.row", submit(t("Call")), note(t("This is a real call, and it is audited."))),
  );
}

function blank(schema) {
  const value = (property = {}) => property.default ?? property.enum?.[0] ?? BLANKS[property.type] ?? "";
  return Object.fromEntries((schema?.required ?? []).map((name) => [name, value(schema.properties?.[name])]));
}
