import { svg, words } from "./dom.js";

// A null leaves a gap in the line.
export function lineChart(values, { label, format, limit, ends = [], width = 340, height = 110 }) {
  const [left, top, bottom] = [46, 8, height - (ends.length ? 18 : 6)];
  const highest = Math.max(...values, limit ?? 0) || 1;
  const x = (index) => left + ((width - left - 4) * index) / Math.max(1, values.length - 1);
  const y = (value) => bottom - ((bottom - top) * value) / highest;
  const path = values.map((value, index) =>
    value == null ? "" : `${values[index - 1] == null ? "M" : "L"}${x(index)} ${y(value)}h0`);
  const rule = (value, kind) => svg("line", { class: kind, x1: left, x2: width, y1: y(value), y2: y(value) });
  const tick = (value) => svg("text", { x: left - 5, y: y(value) + 4, "text-anchor": "end" }, format(value));
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": label },
    [0, highest].map((value) => [rule(value, "axis"), tick(value)]),
    limit != null && rule(limit, "limit"),
    svg("path", { class: "curve", d: path.join("") }),
    endLabels(ends, left, width, height));
}

export function weeklyStrips(weeks, strips) {
  const [left, width, row] = [130, 1100, 15];
  const [step, height] = [(width - left) / weeks.length, strips.length * row + 18];
  const cell = (symbol, week, line) =>
    svg("rect", {
      class: symbol === "." ? "week-unobserved" : `week-${symbol}`,
      x: left + week * step, y: line * row, width: step - 1.5, height: row - 2,
    }, svg("title", {}, weeks[week]));
  return svg("svg", { viewBox: `0 0 ${width} ${height}`, role: "img", "aria-label": "Weekly codes by group" },
    strips.map(({ group, symbols }, line) => [
      svg("text", { x: left - 8, y: line * row + 10, "text-anchor": "end" }, words(group)),
      [...symbols].map((symbol, week) => cell(symbol, week, line)),
    ]),
    endLabels([weeks[0], weeks.at(-1)], left, width, height));
}

function endLabels(ends, left, right, height) {
  return ends.map((text, last) =>
    svg("text", { x: last ? right : left, y: height - 3, "text-anchor": last ? "end" : "start" }, text ?? ""));
}
