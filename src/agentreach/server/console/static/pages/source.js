// One source: its state and log in each process that runs it, kept up to date.

import { get, path, post } from "../api.js";
import { fill, h } from "../dom.js";
import { count } from "../format.js";
import { action, confirmed } from "../forms.js";
import { t } from "../language.js";
import { card, empty, heading, link, note, problem, text } from "../parts.js";
import { phrase } from "../phrases.js";
import { poll } from "../poll.js";
import { sourceBadge } from "../sources.js";

export default async function source({ id: name, may, signal }) {
  const address = path`v1/admin/sources/${name}`;
  const [reports, trouble] = [h("div.stack"), h("div")];
  let drawn;
  async function draw() {
    const { processes } = await get(`${address}/processes`);
    // Drawing the same again would lose the reader's place in a log.
    if (drawn === (drawn = JSON.stringify(processes))) return;
    fill(reports, processes.length ? processes.map(report) : card(null, empty(t("No process has reported yet."))));
  }
  async function restart() {
    const effect = note(t("It restarts on every replica. Calls in flight finish first, and its own state is lost."));
    if (!(await confirmed(t("Restart {name}?", { name }), t("Restart"), effect))) return null;
    await post(`${address}/restart`);
    return note(t("The restart was requested."));
  }
  await draw();
  poll(signal, draw, (error) => fill(trouble, error && problem(error)));
  return [
    heading(name, link("tools", t("Its tools"), { source: name }), may() && action(t("Restart"), restart)),
    trouble,
    reports,
  ];
}

const report = (process, at, all) =>
  card(
    all.length > 1 && t("Process {n} of {all}", { n: at + 1, all: all.length }),
    h("div.row", sourceBadge(process), note(t("Tools: {n}", { n: count(process.tools) }))),
    process.reason && problem(phrase(process.reason, t("The source has failed."))),
    process.log ? text(process.log) : empty(t("Its program has printed nothing.")),
  );
