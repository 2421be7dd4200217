// A source's state, wherever one is shown.

import { t } from "./language.js";
import { badge } from "./parts.js";

const states = () => ({
  ready: ["good", t("ready")],
  starting: ["warn", t("starting")],
  idle: ["plain", t("starts at its first call")],
  failed: ["bad", t("failed")],
});

export const sourceBadge = ({ state }) => badge(...states()[state]);
