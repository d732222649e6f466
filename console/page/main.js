// Follows the console's state, and shows the section that the address names.

import { call, Failure, takeKey } from "./api.js";
import { byId, number, toast } from "./dom.js";
import { showHistory, showRunning } from "./runs.js";
import { showWaiting } from "./waiting.js";

const SECTIONS = { waiting: showWaiting, running: showRunning, history: showHistory };
const RETRY_MILLISECONDS = 1000;
let state = null;
/** Why the page hears of no requests. A tab in the background must not pass for an empty queue. */
let lapse = null;

function entitle() {
  const news = lapse ?? state?.waiting.length;
  document.title = news ? `(${news}) Sandbox` : "Sandbox";
}

function show() {
  const [named, id] = location.hash.slice(1).split("/");
  const section = state && (Object.hasOwn(SECTIONS, named) ? named : "waiting");
  for (const name of Object.keys(SECTIONS)) {
    byId(name).hidden = name !== section;
    document.querySelector(`nav [href="#${name}"]`).ariaCurrent = name === section ? "page" : null;
  }
  byId("account").hidden = document.querySelector("nav").hidden = !state;
  const waiting = state?.waiting.length;
  entitle();
  if (!state) return;
  byId("person").textContent = state.person;
  byId("waiting-count").textContent = waiting ? number(waiting) : "";
  byId("running-count").textContent = state.runs.live ? number(state.runs.live) : "";
  SECTIONS[section](state, id);
}

function warn(message) {
  Object.assign(byId("trouble"), { textContent: message ?? "", hidden: !message });
}

function signOut(failure) {
  state = null;
  lapse = "signed out";
  warn(null);
  show();
  byId("signed-out").hidden = false;
  byId("how-to-sign-in").textContent = failure.message;
  byId("sign-in").hidden = !failure.headers.has("x-sign-in");
}

async function follow() {
  for (let revision = ""; ; ) {
    try {
      state = await call(`state?after=${revision}`);
      revision = state.revision;
      lapse = null;
      warn(state.runs.problem);
      show();
    } catch (failure) {
      if (failure.status === 401) return signOut(failure);
      revision = "";
      lapse = "offline";
      entitle();
      warn(`${failure.message} Trying again…`);
      await new Promise((resolve) => setTimeout(resolve, RETRY_MILLISECONDS));
    }
  }
}

addEventListener("hashchange", show);
addEventListener("unhandledrejection", (event) => {
  if (event.reason instanceof Failure) event.preventDefault();
  toast(event.reason.message);
});
// Another tab has signed in.
addEventListener("storage", () => state || location.reload());
byId("sign-in").onclick = () => sessionStorage.setItem("destination", location.hash);
byId("logout").onclick = async () => {
  await call("logout", {});
  location.replace("/");
};
await takeKey();
follow();
