import { get, path } from "../api.js";
import { count } from "../format.js";
import { sourceBadge } from "../sources.js";
import { t } from "../language.js";
import { card, heading, link, table } from "../parts.js";

export default async function sources() {
  const columns = [
    [t("Source"), ({ name }) => link(path`sources/${name}`, name), "name"],
    [t("Health"), sourceBadge],
    [t("Protocol"), (source) => source.adapter, "wide"],
    [t("Tools"), ({ name, tools }) => link("tools", count(tools), { source: name }), "number"],
  ];
  const listed = (await get("v1/admin/sources")).sources;
  return [heading(t("Sources")), card(null, table(columns, listed, t("There are no sources yet.")))];
}
