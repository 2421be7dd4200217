// One held call, for whoever holds a link that needs no sign-in.

import { post } from "../api.js";
import { fill, h } from "../dom.js";
import { t } from "../language.js";
import { badge, heading, problem } from "../parts.js";
import { heldCall } from "./approvals.js";

export default async function decide(token) {
  const send = (approve) => async (reason) => {
    const { status, executed } = await post("approval-link/decide", { token, approve, reason });
    if (!approve) return badge("plain", t("Rejected. It did not run."));
    if (executed === "no" && status === "error") return problem(t("Approved, but it could not run."));
    return status === "error" ? problem(t("Approved, but it ended in an error.")) : badge("plain", t("Approved."));
  };
  const content = await post("approval-link/show", { token }).then(
    (approval) => heldCall(approval, send),
    (error) => problem(error),
  );
  fill(document.body, h("main", heading(t("Approvals")), content));
  document.title = `${t("Approvals")} · Agent-Reach`;
}
