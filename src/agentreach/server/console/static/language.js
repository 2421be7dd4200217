import chinese from "./chinese.js";

export const language = () =>
  localStorage.getItem("reach.language") ?? (navigator.language.startsWith("zh") ? "zh" : "en");

/** The English text is the key. `{name}` in it takes a value. */
export const t = (text, values = {}) =>
  ((language() === "zh" && chinese[text]) || text).replace(/\{(\w+)\}/g, (_, name) => values[name]);
