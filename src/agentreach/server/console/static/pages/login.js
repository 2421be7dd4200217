import { get, logIn, withQuery } from "../api.js";
import { fill, h } from "../dom.js";
import { field, form, input, submit } from "../forms.js";
import { t } from "../language.js";
import { card, problem } from "../parts.js";
import { brand, preferences } from "../preferences.js";

export default async function login(trouble) {
  const key = input("key", { type: "password", required: true, autocomplete: "current-password" });
  const enter = async (given) => {
    await logIn(given.key).catch((error) => {
      throw error.code === "unauthenticated"
        ? new Error(t("This is not an operator's key, or it was revoked."))
        : error;
    });
    dispatchEvent(new Event("restart"));
  };
  const hint = t("It is in reach.yaml, or was shown when the server first started.");
  const fields = form("stack", enter, h("h1", t("Log in")), field(t("Operator's key"), key, hint), submit(t("Log in")));
  const { company } = await get("login/methods").catch(() => ({}));
  const href = withQuery("login/start", { next: location.hash.slice(2) });
  if (company) fields.append(h("a", { href }, t("Sign in with your company account")));
  fill(document.body, h("main.login", brand(), trouble && problem(trouble.message), card(null, fields), preferences()));
  document.title = `${t("Log in")} · Agent-Reach`;
  key.focus();
}
