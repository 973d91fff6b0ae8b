import { lineChart, weeklyStrips } from "./charts.js";
import { badge, count, faint, html, list, percent, section, table, words } from "./dom.js";

const CLAIMS_SHOWN = 15;
const COLOURS = 6;

export function patient({ patient_id, sex, birth_date, as_of, claim_count, claims, risk, cost }) {
  const facts = [sex && `sex ${sex}`, birth_date && `born ${birth_date}`, `${count(claim_count)} claims`,
    as_of && `as of ${as_of}`, risk?.model];
  const { weeks, strips } = risk?.explanation ?? { strips: [] };
  const active = strips.filter(({ symbols }) => symbols.includes("1"));
  return [
    section([patient_id, " ", (risk ?? cost)?.simulated && badge("simulated")],
      faint(facts.filter(Boolean).join(" · ")), cost && costLine(cost)),
    html("div", { class: "cards" }, (risk?.targets ?? []).map(target)),
    active.length > 0 && section("Weeks, by disease group", weeklyStrips(weeks, active),
      faint("Dark: a code of the group. Grey: other codes only. Pale: no code. White: not observed.")),
    section("Latest claims", table(["Service date", "Setting", "Codes", "Paid"], claims.slice(0, CLAIMS_SHOWN).map(
      (claim) => [claim.service_date, claim.setting, claim.codes.join(", "), claim.paid?.toFixed(2) ?? "unknown"]))),
  ];
}

function costLine({ status, expected, low, high }) {
  const forecast = expected == null ? status : `${count(expected)} (90% interval ${count(low)} to ${count(high)})`;
  return html("p", {}, `Next year's cost: ${forecast}`);
}

function target({ target, status, risk, threshold, alerting, reasons, over_time }) {
  const risks = over_time.map((week) => week.risk);
  const ends = [over_time[0].as_of, over_time.at(-1).as_of];
  return html("section", {},
    html("div", { class: "heading" }, html("h2", {}, words(target)), badge(alerting ? "alerting" : status)),
    html("p", {}, html("span", { class: "figure" }, percent(risk)), ` alert threshold ${percent(threshold)}`),
    risks.some((value) => value != null) &&
      lineChart(risks, { label: "Risk over time", format: percent, limit: threshold, ends, width: 480, height: 130 }),
    list(reasons));
}

export function visit({ setting, txn, date, model, status, partial, unknown_items, suggestions, checks }) {
  const facts = [date, model, unknown_items > 0 && `${unknown_items} unknown items`];
  return [
    section([`${setting}:${txn} `, badge(status), " ", partial && badge("partial")], faint(facts.filter(Boolean).join(" · "))),
    section("Recorded codes", table(["Code", "Verdict", "Support", "Why"],
      checks.map((check) => [check.code, badge(check.verdict), check.support.toFixed(2), check.reason]))),
    section("Suggestions", faint("Each is a prompt to check the record, never a code to bill."),
      table(["Code", "Title", "Probability", "Evidence"],
        suggestions.map((each) => [each.code, each.title, percent(each.probability), each.evidence.join("; ")]))),
  ];
}

export function note({ note_id, version, status, model, text, segments }) {
  const title = [`${note_id} `, badge(status)];
  if (text == null) return section(title, faint("Its text is not kept: it was withdrawn, or is not recent."));
  const topics = [...new Set(segments.map((segment) => segment.topic))].sort();
  const colour = (topic) => `topic-${topics.indexOf(topic) % COLOURS}`;
  // Offsets count code points, which JavaScript's string indices do not.
  const characters = [...text];
  const pieces = segments.map(({ start, text, topic, section, confidence }, index) => [
    characters.slice(segments[index - 1]?.end ?? 0, start).join(""),
    html("span", { class: colour(topic), title: `${topic}: ${section}, ${percent(confidence)}` }, text),
  ]);
  return section(title, faint(`version ${version} · ${model}`),
    html("p", {}, topics.map((topic) => [html("span", { class: `badge ${colour(topic)}` }, topic), " "])),
    html("div", { class: "note" }, pieces));
}
