// Reach's own phrases, which the API gives in English: errors, reasons for a hold, caveats and the like.

import sentences from "./chinese-phrases.js";
import { h } from "./dom.js";
import { language, t } from "./language.js";

/** The label of each error code. */
export const errorLabels = () => ({
  unauthenticated: t("no valid key"),
  forbidden: t("not allowed"),
  tool_not_found: t("no such tool"),
  invalid_params: t("invalid arguments"),
  rate_limited: t("over a limit"),
  conflict: t("conflict"),
  too_large: t("too large"),
  not_found: t("not found"),
  tool_offline: t("tool offline"),
  circuit_open: t("breaker open"),
  timeout: t("timed out"),
  outcome_unknown: t("outcome unknown"),
  upstream_error: t("back end failed"),
  cancelled: t("cancelled"),
  internal: t("internal error"),
});

/** English readers get the code itself, which is what the API, the logs and the manual say. */
export const errorLabel = (code) => (language() === "en" ? code : (errorLabels()[code] ?? code));

/**
 * Returns a phrase of the API in the reader's language, to put in the page.
 *
 * The phrase is translated sentence by sentence. If a sentence has no translation, as with a back end's own words, the
 * whole original is kept one click away. `summary` stands in when no sentence has a translation.
 */
export function phrase(text, summary) {
  if (!text || language() === "en") return text;
  const parts = text.split(/(?<=[.?!])\s+|\n+/).map(translate);
  if (parts.every(Boolean)) return parts.join("");
  return [parts.filter(Boolean).join("") || summary, h("details.original", h("summary", t("Original text")), text)];
}

// `{name}` takes a value as it is, and `{+name}` takes a phrase that is translated in turn. A sentence with more fixed
// words is more exact, so it is tried first.
const fixedLength = (sentence) => sentence.replace(/\{.+?\}/g, "").length;
const patterns = Object.entries(sentences)
  .sort(([a], [b]) => fixedLength(b) - fixedLength(a))
  .map(([english, chinese]) => {
    const source = english
      .split(/\{\+?(\w+)\}/)
      .map((part, at) => (at % 2 ? `(?<${part}>.*?)` : part.replace(/[^\w\s]/g, "\\$&")));
    return [new RegExp(`^${source.join("")}$`), chinese];
  });

const LONGEST_SENTENCE = 600;

function translate(sentence) {
  if (sentence.length > LONGEST_SENTENCE) return null;
  for (const [pattern, chinese] of patterns) {
    const match = pattern.exec(sentence);
    if (!match) continue;
    let whole = true;
    const filled = chinese.replace(/\{(\+?)(\w+)\}/g, (_, nested, name) => {
      const value = nested ? translate(match.groups[name]) : match.groups[name];
      whole &&= value !== null;
      return value;
    });
    if (whole) return filled;
  }
  return null;
}
