// Logs in, then shows the page that the address names.

import { here } from "./address.js";
import { finishSignIn, get, loggedIn, logOut } from "./api.js";
import { fill, h } from "./dom.js";
import { action, keepingInput } from "./forms.js";
import { t } from "./language.js";
import decide from "./pages/decide.js";
import login from "./pages/login.js";
import { heading, problem } from "./parts.js";
import { poll } from "./poll.js";
import { applyPreferences, brand, preferences } from "./preferences.js";

/**
 * `roles` may open a section, besides admin; none named means every operator. `one` is the page of one item. A `shared`
 * section is common to all tenants, so a tenant's operator cannot open it.
 */
const sections = () => ({
  overview: { label: t("Overview"), roles: ["auditor", "metrics"] },
  tools: { label: t("Tools"), roles: ["auditor"], one: "tool", shared: true },
  register: { within: "tools", roles: [], shared: true },
  sources: { label: t("Sources"), roles: ["auditor"], one: "source", shared: true },
  approvals: { label: t("Approvals"), one: "approval" },
  calls: { label: t("Calls"), roles: ["auditor"], one: "call" },
  sessions: { label: t("Sessions"), roles: ["auditor"], one: "session" },
  agents: { label: t("Agents"), roles: ["auditor"], one: "agent" },
  users: { label: t("Users"), roles: ["auditor"] },
  playground: { label: t("Playground"), roles: [], shared: true },
});

/** Begins the address of an approval link that needs no sign-in. */
const LINK = "#/decide/";

const main = h("main");
const menu = h("nav.menu");
const waiting = h("span.count");
let operator = null;
let visit = new AbortController();

const may = (...roles) => ["admin", ...roles].some((role) => operator.roles.includes(role));
const allowed = () =>
  Object.entries(sections()).filter(([, { roles, shared }]) => (!roles || may(...roles)) && !(shared && operator.tenant));

async function start() {
  visit.abort();
  applyPreferences();
  // Without it, an approver would be shown long numbers rounded.
  if (!JSON.rawJSON) return fill(document.body, problem(t("This browser is too old for the console. Update it.")));
  if (location.hash.startsWith(LINK)) {
    operator = null;
    return decide(location.hash.slice(LINK.length));
  }
  finishSignIn();
  // A login that has ended starts all over again by itself.
  const found = loggedIn() ? await get("v1/admin/me").catch((error) => error) : null;
  operator = found?.roles ? found : null;
  // The next operator must not see what the last one saw, even for a moment.
  if (!operator) [main, waiting].forEach((part) => fill(part));
  if (!operator) return login(found?.code === "unauthenticated" ? null : found);
  const skip = h("button.skip", { onclick: focusHeading }, t("Skip to content"));
  const account = h(
    "div.account",
    preferences(),
    h("div.row", h("b", operator.name), operator.tenant, action(t("Log out"), logOut, "quiet")),
  );
  fill(document.body, h("div.shell", skip, h("aside", brand(), menu, account), main));
  return show();
}

async function show({ moved = false } = {}) {
  if (!operator) return;
  visit.abort();
  const { signal } = (visit = new AbortController());
  const { address, query } = here();
  const [named, id] = address.split("/");
  // The page of a tool or an agent is shared, so a tenant's operator gets the tenant's calls of it instead.
  const filter = operator.tenant && id && { tools: "tool", agents: "agent" }[named];
  if (filter) return location.replace(`#/calls?${filter}=${id}`);
  const [name, section] = allowed().find(([name]) => name === (named || name)) ?? [];
  drawMenu(section?.within ?? name);
  const confined = Boolean(operator.tenant);
  let content;
  try {
    if (!section) throw new Error(t("There is no such page, or your roles do not open it."));
    const page = await import(`./pages/${(id && section.one) || name}.js`);
    content = await page.default({ id: id && decodeURIComponent(id), query, signal, may, confined, refresh: show });
  } catch (error) {
    content = [heading(section?.label ?? t("Not found")), problem(error)];
  }
  if (signal.aborted) return;
  fill(main, content);
  document.title = `${main.querySelector("h1").textContent} · Agent-Reach`;
  if (moved) scrollTo(0, 0);
  if (moved || document.activeElement === document.body) focusHeading();
  poll(signal, countWaiting);
}

function drawMenu(current) {
  const entry = ([name, { label }]) =>
    label &&
    h("a", { href: `#/${name}`, "aria-current": name === current && "page" }, label, name === "approvals" && waiting);
  fill(menu, allowed().map(entry));
}

async function countWaiting() {
  const [held, unknown] = await Promise.all([get("v1/approvals"), get("v1/admin/unknown")]);
  fill(waiting, held.approvals.length + unknown.records.length || null);
}

function focusHeading() {
  (main.querySelector("[autofocus]") ?? main.querySelector("h1"))?.focus({ preventScroll: true });
}

addEventListener("hashchange", ({ oldURL, newURL }) =>
  oldURL.includes(LINK) || newURL.includes(LINK) ? start() : show({ moved: true }),
);
addEventListener("restart", start);
addEventListener("translate", () => keepingInput(start));
start();
