// A tool's state, and how its definition changed.

import { h } from "./dom.js";
import { visible } from "./json.js";
import { t } from "./language.js";
import { badge } from "./parts.js";

export const states = () => ({
  online: ["good", t("online")],
  offline: ["bad", t("offline")],
  disabled: ["plain", t("disabled")],
});

/** `overview` knows the breakers and jumps. */
export const health = (tool, overview) =>
  h(
    "span.row",
    overview.open_breakers.includes(tool.name) ? badge("bad", t("breaker open")) : badge(...states()[tool.state]),
    overview.jumps.filter((jump) => jump.tool === tool.name).map(jumpBadge),
    overview.failing.some(({ name }) => name === tool.name) && badge("bad", t("failing")),
    tool.held && badge("warn", t("change held")),
    tool.rollout && badge("second", t("rolling out")),
  );

export const jumpBadge = ({ kind }) => badge("warn", kind === "latency" ? t("slower") : t("more errors"));

export const diff = (unified) =>
  h(
    "pre.diff",
    { tabindex: 0 },
    visible(unified)
      .replace(/^--- .*\n\+\+\+ .*\n/, "")
      .split("\n")
      .map((line) => h(`span.${{ "+": "good", "-": "bad" }[line[0]] ?? ""}`, line)),
  );
