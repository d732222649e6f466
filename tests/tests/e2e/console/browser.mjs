// A Chromium that a test drives. Each line of input is the JSON of an async function's body; its value is printed.
import { execFileSync } from "node:child_process";
import { createInterface } from "node:readline";
import { chromium } from "playwright-core";

const executablePath = execFileSync("sh", ["-c", "command -v chromium"], { encoding: "utf8" }).trim();
const browser = await chromium.launch({ executablePath, args: ["--disable-gpu", "--disable-quic"] });
/** What no page should ever do: fail, open a dialog, break its content policy or load from elsewhere. */
const faults = [];

async function person() {
  // The tests' own authority is in no browser's store.
  const context = await browser.newContext({ ignoreHTTPSErrors: true, viewport: { width: 1280, height: 800 } });
  context.setDefaultTimeout(80_000);
  context.on("weberror", (failure) => faults.push(String(failure.error())));
  context.on("dialog", (dialog) => faults.push(dialog.message()));
  context.on("console", (message) => /Content Security|Trusted/.test(message.text()) && faults.push(message.text()));
  context.on("request", (request) => /evil/.test(new URL(request.url()).host) && faults.push(request.url()));
  return context.newPage();
}

const pages = {};
const AsyncFunction = person.constructor;
for await (const line of createInterface({ input: process.stdin })) {
  const [name, body] = JSON.parse(line);
  pages[name] ??= await person();
  const page = pages[name];
  const sees = (selector, hasText) => page.locator(selector, { hasText }).first().waitFor();
  const answer = await new AsyncFunction("page", "sees", body)(page, sees).then(
    (value) => ({ value, faults }),
    async (failure) => ({ faults: [...faults, String(failure), await page.innerText("body")] }),
  );
  console.log(JSON.stringify(answer));
}
await browser.close();
