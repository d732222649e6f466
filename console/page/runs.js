// Live runs, and past ones.

import { call } from "./api.js";
import { button, byId, count, element, empty, fill, link, number, text, time, toast } from "./dom.js";

const PAGE = 50;

/** Makes a function that loads and draws whenever its argument is new, and only for the newest. */
function whenNew(load, draw) {
  let [wanted, drawn, isLoading] = ["", "", false];
  return async (...key) => {
    wanted = JSON.stringify(key);
    if (isLoading) return;
    isLoading = true;
    try {
      while (drawn !== wanted) {
        const loading = wanted;
        draw(await load());
        drawn = loading;
      }
    } finally {
      isLoading = false;
    }
  };
}

let state;
/** By id. A card's head is kept between drawings, or a busy run's button could not be pressed. */
let cards = new Map();

const refreshRunning = whenNew(
  () => call("running"),
  (runs) => {
    listAgents(runs);
    const earlier = cards;
    cards = new Map(runs.map((run) => [run.id, card(run, earlier.get(run.id))]));
    const shown = Array.from(cards.values(), (made) => made.whole);
    if (shown.length && shown.length === earlier.size && shown.every((whole) => whole.isConnected)) return;
    const hint = ["Each ", element("code", "sandbox run"), " and gateway of this machine appears here."];
    fill(byId("runs"), shown.length ? shown : empty("No agent is running", hint));
  },
);

export function showRunning(latest) {
  state = latest;
  refreshRunning(state.runs.revisions[0], state.runs.live, state.suspended);
}

function card(run, earlier) {
  const made = earlier ?? { head: element("header"), totals: element("p.note"), refusals: element("ul.refusals") };
  made.calls ??= element("ol.calls");
  made.whole ??= element("section.card", made.head, made.totals, made.refusals, made.calls);
  const redraw = (part, subject, draw) => {
    const signature = JSON.stringify(subject);
    if (made[part].signature !== signature) Object.assign(fill(made[part], draw()), { signature });
  };
  redraw("head", [run.agents, run.status], () => [
    element("h2", element("i.pulse"), text(run.agents.length === 1 ? run.agents[0] : "gateway")),
    report(run, "Report"),
    element("code.command", text(run.command)),
    run.task && element("p.command", "Task: ", text(run.task)),
    run.status !== "unfinished" && run.status !== "complete" && element("p.callout.alarm", run.verdict),
  ]);
  fill(made.totals, run.started && ["Since ", time(run.started), " · "], totals(run));
  redraw("refusals", run.refusals, () => run.refusals.map(refusal));
  redraw("calls", run.latest, () => run.latest.map((latest) => row(latest, run.agents.length > 1)));
  return made;
}

/** By name. Rows are only ever added, at the end, so none slides under the pointer as runs come and go. */
const agents = new Map();

function listAgents(runs) {
  const live = runs.flatMap((run) => run.agents);
  for (const agent of [...live, ...state.suspended]) {
    if (agent !== "*" && !agents.has(agent)) agents.set(agent, byId("agents").appendChild(element("li")));
  }
  for (const [agent, made] of agents) {
    const signature = JSON.stringify([live.includes(agent), state.suspended]);
    if (made.signature === signature) continue;
    const idle = !live.includes(agent) && element("span.note", "not running");
    Object.assign(fill(made, element("b", text(agent)), idle, suspension(agent)), { signature });
  }
}

function suspension(agent) {
  const suspended = !state.suspended.includes(agent);
  const change = async (event) => {
    // The second half of a double click would undo the first.
    if (event.detail > 1) return;
    await call("suspend", { agent, suspended });
    toast(suspended ? `${agent} is suspended: its calls are refused, in every run` : `${agent} is active`);
  };
  if (state.suspended.includes("*")) return element("span.tag.refuse", "every agent is suspended");
  return [
    !suspended && element("span.tag.refuse", "suspended"),
    button(`button${suspended ? ".danger" : ""}`, suspended ? "Suspend" : "Resume", change),
  ];
}

function refusal({ reason, example, message, fix, count: times }) {
  return element(
    "li",
    element("span.tag.refuse", text(reason)),
    element("code", text(example)),
    times > 1 && element("span.note", `${number(times)} times`),
    element("div.note", fix ? ["To admit it: ", element("code.fix", text(fix))] : text(message ?? "")),
  );
}

function row(latest, isNamed) {
  // The path of a GraphQL call says nothing of what it does.
  const subject = latest.request.endsWith(" /graphql") ? [latest.operation, latest.repository] : [];
  const more = [isNamed && latest.agent, ...subject, latest.outcome, latest.approval].filter(Boolean).join(" · ");
  return element(
    `li${latest.write ? ".changes" : ""}`,
    time(latest.time, "medium"),
    element(`span.${latest.decision}`, latest.decision),
    element("span", element("code", text(latest.request)), more && element("div.note", text(more))),
    element("span.note", text([latest.grounds, latest.status].filter(Boolean).join(" · "))),
  );
}

function totals(run) {
  const refused = run.refused + run.counted;
  const parts = [count(run.calls + run.counted, "call"), run.writes && count(run.writes, "write")];
  return [parts.filter(Boolean).join(" · "), refused && [" · ", element("span.refuse", `${number(refused)} refused`)]];
}

function report(run, label) {
  return Object.assign(link("a.button", run.report, label), { target: "_blank" });
}

let from = 0;

const refreshHistory = whenNew(
  () => call(`history?${new URLSearchParams({ q: byId("search").value, from })}`),
  ({ runs, total }) => {
    const unread = state.runs.unread ? `, with ${count(state.runs.unread, "log")} yet to read` : "";
    const range = `${number(from + 1)} to ${number(from + runs.length)} of ${number(total)}`;
    byId("position").textContent = (runs.length ? range : "None") + unread;
    byId("previous").disabled = from === 0;
    byId("next").disabled = from + PAGE >= total;
    byId("previous").hidden = byId("next").hidden = from === 0 && total <= PAGE;
    const none = byId("search").value ? "No run matches" : "No run has ended yet";
    fill(byId("past"), runs.length ? runs.map(past) : element("li", empty(none)));
  },
);

export function showHistory(latest) {
  state = latest;
  turnTo(from);
}

function turnTo(first) {
  from = first;
  refreshHistory(state.runs.revisions[1], state.runs.unread, byId("search").value, from);
}

function past(run) {
  const verdict = element(`span.tag.${run.status}`, run.status === "complete" ? "verified" : run.status);
  const exit = run.exit_status && element("span.refuse", ` · exit ${run.exit_status}`);
  const made = link(
    "a",
    run.report,
    element("span.who", element("b", text(run.agents.join(", "))), element("code", text(run.command || run.name))),
    Object.assign(verdict, { title: run.verdict }),
    element(
      "span.note",
      run.started && [time(run.started), " · "],
      totals(run),
      exit,
      run.task && [" · ", text(run.task)],
    ),
  );
  return element("li", Object.assign(made, { target: "_blank" }));
}

byId("search").oninput = () => turnTo(0);
byId("previous").onclick = () => turnTo(Math.max(0, from - PAGE));
byId("next").onclick = () => turnTo(from + PAGE);
