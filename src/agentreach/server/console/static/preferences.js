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

/** A new language redraws the page. A new theme only changes its colours. */
export function preferences() {
  const choice = (name, value, label, apply) => {
    const choose = () => {
      localStorage.setItem(`reach.${name}`, value);
      apply();
    };
    return h("button.quiet", { type: "button", onclick: choose }, label);
  };
  const translate = () => dispatchEvent(new Event("translate"));
  const recolour = () => {
    applyPreferences();
    const redrawn = preferences();
    row.replaceWith(redrawn);
    redrawn.lastChild.focus();
  };
  const row = h(
    "div.row",
    language() === "zh" ? choice("language", "en", "English", translate) : choice("language", "zh", "中文", translate),
    theme() === "dark" ? choice("theme", "light", t("Light"), recolour) : choice("theme", "dark", t("Dark"), recolour),
  );
  return row;
}
