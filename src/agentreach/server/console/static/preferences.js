// Language and theme. Both follow the browser until they are chosen.

import { h } from "./dom.js";
import { language, t } from "./language.js";

const theme = () =>
  localStorage.getItem("reach.theme") ?? (matchMedia("(prefers-color-scheme: dark)").matches ? "dark" : "light");

export const brand = () => h("div.brand", h("img", { src: "console/icon.svg", alt: "" }), "Agent-Reach");

export function applyPreferences() {
  document.documentElement.lang = language() === "zh" ? "zh-Hans" : "en";
  document.documentElement.style.colorScheme = localStorage.getItem("reach.theme") ?? "";
}

export const preferences = () =>
  h(
    "div.row",
    language() === "zh" ? choice("language", "en", "English") : choice("language", "zh", "中文"),
    theme() === "dark" ? choice("theme", "light", t("Light")) : choice("theme", "dark", t("Dark")),
  );

function choice(name, value, label) {
  const choose = () => {
    localStorage.setItem(`reach.${name}`, value);
    dispatchEvent(new Event("restart"));
  };
  return h("button.quiet", { type: "button", onclick: choose }, label);
}
