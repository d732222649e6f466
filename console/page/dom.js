// Builds the page's elements. A string only ever becomes a text node.

export const byId = (id) => document.getElementById(id);

/** `element("p.note", ...children)`. Children may be nested in lists; absent ones are skipped. */
export function element(description, ...children) {
  const [tag, ...classes] = description.split(".");
  const made = document.createElement(tag);
  made.className = classes.join(" ");
  return fill(made, ...children);
}

export function fill(parent, ...children) {
  parent.replaceChildren();
  for (const child of children.flat(Number.POSITIVE_INFINITY)) {
    if (child) parent.append(child);
  }
  return parent;
}

/** Outside text, with the characters that the server has spelt out marked. */
export function text(string) {
  return string.split(/(\\u\{[0-9a-f]+\})/).map((piece, index) => (index % 2 ? element("mark", piece) : piece));
}

/** A link to one of the console's own addresses. */
export function link(description, href, ...children) {
  return Object.assign(element(description, ...children), { href });
}

export function button(description, label, onclick) {
  return Object.assign(element(description, label), { type: "button", onclick });
}

export const number = (value) => value.toLocaleString("en");

export const count = (value, noun) => `${number(value)} ${noun}${value === 1 ? "" : "s"}`;

/** The time of day, with the date unless that is today's. */
export function time(timestamp, timeStyle = "short") {
  const date = new Date(timestamp);
  const dateStyle = date.toDateString() === new Date().toDateString() ? undefined : "medium";
  const style = `${dateStyle} ${timeStyle}`;
  formats[style] ??= new Intl.DateTimeFormat(undefined, { dateStyle, timeStyle });
  return Object.assign(element("time", formats[style].format(date)), { dateTime: timestamp, title: timestamp });
}

const formats = {};

export const empty = (heading, ...sentence) => element("div.empty", element("h1", heading), element("p", sentence));

let toastTimer;

/** Says for a moment what has just happened. */
export function toast(message) {
  Object.assign(byId("toast"), { textContent: message, hidden: false });
  clearTimeout(toastTimer);
  toastTimer = setTimeout(() => {
    byId("toast").hidden = true;
  }, 4000);
}
