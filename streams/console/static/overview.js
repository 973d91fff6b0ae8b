import { ask, request, token } from "./api.js";
import { lineChart } from "./charts.js";
import { badge, count, faint, html, link, percent, section, show, table, words } from "./dom.js";

const READINGS_SHOWN = 60;
const ALERTS_SHOWN = 15;
const rates = {};

export function overview(open) {
  const [agents, letters, alerts] = [html("div", { class: "cards" }), html("div", {}), html("div", {})];
  const every = async (seconds, place, make) => {
    await show(place, make);
    setTimeout(() => place.isConnected && every(seconds, place, make), 1000 * seconds);
  };
  every(1, agents, async () => (await ask("overview")).map(agentCard));
  every(5, letters, deadLetters);
  if (token.get()) every(5, alerts, () => alertFeed(open));
  else alerts.append(faint("Sign in to see alerts."));
  const heading = html("div", { class: "heading" }, html("h2", {}, "Latest alerts"),
    token.get() ? link("Export as CSV", () => download().catch((error) => show(alerts, () => faint(error.message)))) : null);
  return [agents, html("section", {}, heading, alerts), section("Latest dead letters, by cause", letters)];
}

function agentCard({ topic, health, trouble, models, lag }) {
  const history = (rates[topic] = [...(rates[topic] ?? []), lag?.rate].slice(-READINGS_SHOWN));
  return html("section", {},
    html("div", { class: "heading" }, html("h2", {}, topic), badge(health)),
    trouble && html("p", { class: "error" }, trouble),
    lag
      ? [html("p", {}, html("span", { class: "figure" }, count(lag.rate)), " events a second"),
         html("p", {}, `Lag ${count(lag.messages)} events, ${lag.seconds.toFixed(1)} s; ${count(lag.applied)} applied`)]
      : faint("The lag is not known yet."),
    lineChart(history.map((rate) => rate ?? null), { label: "Events a second", format: count, height: 64 }),
    models.map(({ role, version }) => faint(`${version} (${role})`)));
}

async function deadLetters() {
  const causes = await ask("dead-letters");
  return table(["Count", "Topic", "Cause"], causes.map((row) => [count(row.count), row.topic, row.cause]));
}

async function alertFeed(open) {
  const rows = (await ask("alerts")).slice(0, ALERTS_SHOWN).map((alert) => [
    link(alert.patient_id, () => open("patient", alert.patient_id)),
    words(alert.target), html("time", {}, alert.as_of), badge(alert.status), percent(alert.risk), alert.reasons[0],
  ]);
  return table(["Patient", "Target", "As of", "Alert", "Risk", "First reason"], rows);
}

async function download() {
  const href = URL.createObjectURL(await (await request("alerts.csv")).blob());
  html("a", { href, download: "alerts.csv" }).click();
  URL.revokeObjectURL(href);
}
