// The queue, and answering it. No answer can land on a request that the person has not had before them.

import { call } from "./api.js";
import { byId, count, element, empty, fill, link, text, time, toast } from "./dom.js";
import { describe } from "./request.js";

/** A key or a click that comes sooner than this was meant for whatever was there before. */
const ARMING_MILLISECONDS = 500;
const KEYS = { y: "approve", p: "approve-with-pull", a: "approve-for-run", n: "deny" };
const isNarrow = matchMedia("(max-width: 760px)");

let queue = [];
let listed = "";
/** Answered from this page, though the state may not say so yet. */
const answered = new Set();
/** The request in the pane: its `id`, the `request` once that has come, and whether it `isArmed`. */
let current = null;

export function showWaiting(state, id) {
  queue = state.waiting.filter((request) => !answered.has(request.id));
  select(id);
}

function select(named) {
  const id = named ?? (isNarrow.matches ? undefined : queue[0]?.id);
  if (id && !named) history.replaceState(null, "", `#waiting/${id}`);
  const brief = queue.find((request) => request.id === id);
  byId("waiting").className = `${queue.length ? "" : "idle"} ${id ? "reading" : ""}`;
  list(id);
  if (id && current?.id === id && (brief || current.isSending)) return update();
  if (brief) return open(id);
  current = null;
  update();
  const next = link("a.button", "#waiting", queue.length ? "Show the next" : "Back");
  const gone = [empty("This request waits no more", "It was answered elsewhere, or has expired.", element("br"), next)];
  const idle = empty("Nothing waits", "While this page is open, agents' writes wait here for your answer.");
  fill(byId("request"), id ? gone : idle);
}

function list(selected) {
  const signature = JSON.stringify([selected, queue]);
  if (signature === listed) return;
  listed = signature;
  const item = (request) => {
    const left = request.left && element("span.tag", "client left");
    const about = element("span.note", element("b", text(request.agent)), time(request.asked), left);
    const made = link("a", `#waiting/${request.id}`, element("span.title", text(request.title)), about);
    made.ariaCurrent = request.id === selected ? "true" : null;
    return element("li", made);
  };
  fill(byId("requests"), queue.map(item));
}

async function open(id) {
  const opened = { id };
  current = opened;
  fill(byId("request"));
  update();
  document.querySelector("#requests [aria-current]")?.scrollIntoView({ block: "nearest" });
  try {
    opened.request = await call(`requests/${encodeURIComponent(id)}`);
  } catch (failure) {
    if (current !== opened) return;
    current = null;
    return fill(byId("request"), empty("This request cannot be shown", failure.message));
  }
  if (current !== opened) return;
  fill(byId("request"), describe(opened.request)).scrollTop = 0;
  byId("request").focus({ preventScroll: true });
  arm();
}

/** Lets the person answer, once they have had the request in sight for a moment. */
function arm() {
  const opened = current;
  if (!opened?.request) return;
  clearTimeout(opened.timer);
  opened.isArmed = false;
  update();
  opened.timer = setTimeout(() => {
    opened.isArmed = !document.hidden;
    update();
  }, ARMING_MILLISECONDS);
}

function update() {
  const request = current?.request;
  byId("choices").hidden = !request;
  if (!request) return;
  for (const id of Object.values(KEYS)) {
    byId(id).disabled = !current.isArmed || current.isSending || (id !== "deny" && Boolean(request.barred));
  }
  byId("approve-with-pull").hidden = !request.branch;
  byId("left").hidden = !queue.find((brief) => brief.id === request.id)?.left;
  byId("approve").firstChild.textContent = request.host ? "Approve for this run" : "Approve";
  byId("approve-for-run").firstChild.textContent = request.host ? "For good" : "For the rest of the run";
  fill(byId("scope"), request.barred ?? scope(request));
}

/** What the wider answers would cover. */
function scope({ host, covers, once, reasons, branch }) {
  if (host) return `For good adds ${host} to the agent's read_hosts.`;
  return [
    once ? "The mode is once: approving also covers " : "The rest of the run covers ",
    covers.join(", "),
    once ? " for the rest of the run." : ".",
    reasons.length && " Writes like this one still ask.",
    branch && ` With its pull request, one from ${branch} opens unseen.`,
  ];
}

async function answer(choice, verb, opened = current) {
  const { id, digest, title } = opened.request;
  const next = queue[queue.findIndex((request) => request.id === id) + 1];
  opened.isSending = true;
  update();
  try {
    await call(`requests/${encodeURIComponent(id)}`, { digest, choice });
  } catch (failure) {
    if (current === opened) {
      current = failure.status === 409 ? null : Object.assign(opened, { isSending: false });
      select(id);
    }
    throw failure;
  }
  toast(`${verb}: ${title}`);
  moveOn([id], next);
}

/** Takes requests off the list and, if the pane has one of them, shows `following` or the first. */
function moveOn(ids, following) {
  for (const id of ids) answered.add(id);
  queue = queue.filter((request) => !answered.has(request.id));
  if (!ids.includes(location.hash.split("/")[1])) return;
  const next = (queue.find((request) => request.id === following?.id) ?? queue[0])?.id;
  history.replaceState(null, "", next ? `#waiting/${next}` : "#waiting");
  select(next);
}

/** Only the person closes it, or the rest of their reason would be taken for answers. */
function askWhy(title, subject, deny) {
  byId("denial-title").textContent = title;
  fill(byId("denial-subject"), text(subject));
  byId("reason").value = "";
  byId("denial-confirm").onclick = () => {
    byId("denial").close();
    return deny(byId("reason").value.trim() || null);
  };
  byId("denial").showModal();
}

byId("approve").onclick = () => answer("approve", "Approved");
byId("approve-with-pull").onclick = () => answer("approve-with-pull", "Approved with its pull request");
byId("approve-for-run").onclick = () =>
  current.request.host
    ? answer("approve-always", "Approved for good")
    : answer("approve-for-run", "Approved for the rest of the run");
byId("deny").onclick = () => {
  const opened = current;
  askWhy("Deny this request", opened.request.title, (reason) => answer({ deny: { reason } }, "Denied", opened));
};
byId("deny-all").onclick = () => {
  const ids = queue.map((request) => request.id);
  askWhy(`Deny ${count(ids.length, "request")}`, "Those that arrive from now on are not affected.", async (reason) => {
    toast(`Denied ${count((await call("deny", { ids, reason })).denied, "request")}`);
    moveOn(ids);
  });
};
byId("denial-cancel").onclick = () => byId("denial").close();
byId("reason").onkeydown = (event) => {
  if (event.key !== "Enter" || event.isComposing) return;
  event.preventDefault();
  byId("denial-confirm").click();
};

document.addEventListener("visibilitychange", arm);
addEventListener("keydown", (event) => {
  if (byId("waiting").hidden || byId("denial").open || event.ctrlKey || event.metaKey || event.altKey) return;
  const step = { j: 1, k: -1 }[event.key];
  if (step) {
    const next = queue[queue.findIndex((request) => request.id === current?.id) + step];
    if (next) location.hash = `#waiting/${next.id}`;
  } else if (current?.isArmed && !event.repeat && byId(KEYS[event.key])?.hidden === false) {
    event.preventDefault();
    byId(KEYS[event.key]).click();
  } else if (/^\S$/u.test(event.key)) {
    // Someone who is typing words believes that they are somewhere else.
    arm();
  }
});
