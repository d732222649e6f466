// Filters and pages the table of calls. Text from the logs only ever goes into text nodes.
"use strict";
const PAGE = 100;
const byId = (id) => document.getElementById(id);
const runs = Array.from(document.querySelectorAll("[data-run]"), (cell) => cell.textContent);
const calls = JSON.parse(byId("rows").textContent).map(([run, seq, time, decision, status, [write, signed], texts]) => (
  { run: runs[run], seq, time, decision, status, write, signed, texts, searched: "" }
));
let matching = calls;
let first = 0;

function element(tag, className, ...children) {
  const made = document.createElement(tag);
  made.className = className;
  made.append(...children);
  return made;
}

function row(call) {
  const [agent, request, operation, repository, grounds, detail, by] = call.texts;
  const seq = element("td", "number", call.seq);
  seq.title = `${call.run}:${call.seq}`;
  return element("tr", "",
    element("td", "tight", new Date(call.time).toISOString().replace("T", " ").replace("Z", "")),
    seq,
    element("td", "", agent, element("div", "note", by)),
    element("td", "tight", element("span", call.decision, call.decision), element("div", "note", call.signed ? "" : "unsigned")),
    element("td", "", call.status ?? ""),
    element("td", "long", element("span", "code", request), element("div", "note", [operation, repository].filter(Boolean).join(" in "))),
    element("td", "long", grounds, element("div", "note", detail)));
}

function show(from) {
  first = from;
  const shown = matching.slice(first, first + PAGE);
  const [start, end, all] = [first + 1, first + shown.length, matching.length].map((number) => number.toLocaleString("en"));
  byId("shown").replaceChildren(...shown.map(row));
  byId("position").textContent = shown.length ? `${start} to ${end} of ${all}` : "No call matches";
  byId("previous").disabled = first === 0;
  byId("next").disabled = first + PAGE >= matching.length;
}

function filter() {
  const words = byId("search").value.toLowerCase().split(/\s+/).filter(Boolean);
  const [decision, writesOnly] = [byId("decision").value, byId("writes").checked];
  const text = (call) => (call.searched ||= `${call.run}:${call.seq} ${call.status ?? ""} ${call.texts.join(" ")}`.toLowerCase());
  matching = calls.filter((call) => (!decision || call.decision === decision) && (call.write || !writesOnly)
    && words.every((word) => text(call).includes(word)));
  show(0);
}

for (const id of ["search", "decision", "writes"]) byId(id).addEventListener("input", filter);
byId("previous").addEventListener("click", () => show(first - PAGE));
byId("next").addEventListener("click", () => show(first + PAGE));
for (const button of document.querySelectorAll("[data-reason]")) {
  button.addEventListener("click", () => {
    [byId("search").value, byId("decision").value, byId("writes").checked] = [button.dataset.reason, "refuse", false];
    filter();
    byId("calls").scrollIntoView();
  });
}
filter();
