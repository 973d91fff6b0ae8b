// Strings only ever become text nodes here, so nothing from an event can become markup.

function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (name.startsWith("on")) element[name] = value;
    else element.setAttribute(name, value);
  }
  element.append(...children.flat(Infinity).filter((child) => child != null && child !== false));
  return element;
}

export const html = (tag, attributes, ...children) => fill(document.createElement(tag), attributes, children);
export const svg = (tag, attributes, ...children) =>
  fill(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const section = (title, ...children) => html("section", {}, html("h2", {}, title), children);
export const faint = (...children) => html("p", { class: "faint" }, children);
export const link = (text, onclick) => html("button", { class: "link", type: "button", onclick }, text);
export const list = (items) => html("ul", {}, items.map((item) => html("li", {}, item)));
export const count = (number) => Math.round(number).toLocaleString("en");
export const percent = (share) => (share == null ? "" : `${(100 * share).toFixed(1)}%`);
export const words = (name) => name.replaceAll("_", " ");

const TONES = {
  good: ["working", "supported", "cleared"],
  warn: ["starting", "waiting", "doubtful", "incomplete", "simulated", "partial"],
  bad: ["paused", "stuck", "raised", "alerting", "against_rule"],
};

export function badge(status) {
  const tone = Object.keys(TONES).find((name) => TONES[name].includes(status)) ?? "";
  return html("span", { class: `badge ${tone}` }, words(status));
}

export function table(heads, rows) {
  if (!rows.length) return faint("None.");
  const line = (tag, cells) => html("tr", {}, cells.map((cell) => html(tag, {}, cell)));
  return html("table", {}, line("th", heads), rows.map((row) => line("td", row)));
}

export async function show(place, make) {
  try {
    place.replaceChildren(...[await make()].flat().filter(Boolean));
  } catch (error) {
    place.replaceChildren(html("p", { class: "error", role: "alert" }, error.message));
  }
}
