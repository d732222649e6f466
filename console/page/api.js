// Talks to the console. Besides the cookie, each call proves with a key that it comes from this page.

/** Why a call failed, for the person. It has the `status` and `headers` of the reply, if one came. */
export class Failure extends Error {}

/** The console replies sooner, even with no news. A connection that died in a laptop's sleep never would. */
const PATIENCE_MILLISECONDS = 40_000;

/** Gets JSON, or posts `body`. */
export async function call(path, body, key = localStorage.getItem("key") ?? "") {
  const headers = { "x-console-key": key, "content-type": "application/json" };
  const options = body ? { method: "POST", headers, body: JSON.stringify(body) } : { headers };
  const signal = AbortSignal.timeout(PATIENCE_MILLISECONDS);
  const unreachable = () => Promise.reject(new Failure("The console cannot be reached."));
  const reply = await fetch(`/api/${path}`, { ...options, signal }).catch(unreachable);
  if (reply.ok) return reply.json().catch(unreachable);
  const isOurs = reply.headers.get("content-type")?.startsWith("text/plain");
  const message = isOurs ? await reply.text() : `The console cannot be reached (status ${reply.status}).`;
  throw Object.assign(new Failure(message), { status: reply.status, headers: reply.headers });
}

/** Keeps the key that signing in has put into the address, and goes where the person was headed. */
export async function takeKey() {
  const key = location.hash.match(/^#key=(\w+)$/)?.[1];
  if (!key) return;
  history.replaceState(null, "", `/${sessionStorage.getItem("destination") ?? ""}`);
  sessionStorage.removeItem("destination");
  // Anyone can send a link with a wrong key, which must not displace the right one.
  await call("state", null, key).then(
    () => localStorage.setItem("key", key),
    (failure) => failure.status === 503 && localStorage.setItem("key", key),
  );
}
