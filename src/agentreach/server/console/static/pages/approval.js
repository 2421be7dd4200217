// One held call, for a signed-in approver who followed a webhook's link.

import { get } from "../api.js";
import { t } from "../language.js";
import { card, empty, heading } from "../parts.js";
import { heldCall } from "./approvals.js";

export default async function approval({ id }) {
  const found = (await get("v1/approvals")).approvals.find((each) => each.id === id);
  const gone = t("This call has been decided, has expired, or is not yours to decide.");
  return [heading(t("Approvals")), found ? heldCall(found) : card(null, empty(gone))];
}
