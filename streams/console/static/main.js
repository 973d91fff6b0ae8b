import { ask, token } from "./api.js";
import { faint, html, link, show } from "./dom.js";
import { overview } from "./overview.js";
import * as records from "./records.js";

const PROMPTS = { patient: "Patient id", visit: "opd:TXN or ipd:TXN", note: "Note id" };
const [signIn, signOut] = ["sign-in", "sign-out"].map((id) => document.getElementById(id));
const tabs = document.querySelectorAll("nav button");

function open(view, id) {
  for (const tab of tabs) tab.setAttribute("aria-current", tab.dataset.view === view);
  signIn.hidden = Boolean(token.get());
  signOut.hidden = !token.get();
  document.querySelector("main").replaceChildren(...(view === "overview" ? overview(open) : lookUp(view, id)));
}

function lookUp(kind, id) {
  if (!token.get()) return [faint(`Sign in to see a ${kind}.`)];
  const input = html("input", { "aria-label": PROMPTS[kind], placeholder: PROMPTS[kind], required: "", value: id ?? "" });
  const onsubmit = (event) => {
    event.preventDefault();
    open(kind, input.value);
  };
  const [recent, result] = [html("div", { class: "search" }), html("div", {}, id && faint("Loading…"))];
  if (id) show(result, async () => records[kind](await ask(kind, id)));
  else if (kind !== "patient") {
    show(recent, async () => ["Recent:", ...(await ask(`recent/${kind}`)).map((key) => link(key, () => open(kind, key)))]);
  }
  return [html("form", { class: "search", onsubmit }, input, html("button", {}, "Show")), recent, result];
}

function become(value) {
  token.set(value);
  signIn.reset();
  open("overview");
}

for (const tab of tabs) tab.onclick = () => open(tab.dataset.view);
signOut.onclick = () => become(null);
signIn.onsubmit = (event) => {
  event.preventDefault();
  become(signIn.elements[0].value.trim());
};

// The demo's link carries its token in the fragment, which is never sent to a server.
const given = new URLSearchParams(location.hash.slice(1)).get("token");
history.replaceState(null, "", location.pathname);
become(given ?? token.get());
