// Requests to the public API, and the key that they carry.

const STORED_KEY = "lendkern.key";

/** The signed-in key's name and scopes. It fires "change" on signing in and out. */
export const session = Object.assign(new EventTarget(), { holder: null, farewell: null });

export const can = (scope) => session.holder.scopes.includes(scope);

export class ApiError extends Error {
  constructor({ status = 0, code, detail, errors = [] }) {
    super(detail);
    Object.assign(this, { status, code, faults: errors });
  }
}

export async function signIn(key) {
  if (!/^[\x20-\x7e\xa0-\xff]+$/.test(key)) {
    throw new ApiError({
      status: 401,
      detail: "This is not a key: it holds an unusual character.",
    });
  }
  const holder = await (await send("GET", "keys/current", { key })).json();
  sessionStorage.setItem(STORED_KEY, key);
  announce(holder, null);
}

export function signOut(cause = null) {
  sessionStorage.removeItem(STORED_KEY);
  announce(null, cause);
}

/** Carry on with the key that this tab had before a reload. */
export async function resume() {
  const key = sessionStorage.getItem(STORED_KEY);
  if (key) await signIn(key).catch(signOut);
  else signOut();
}

function announce(holder, farewell) {
  Object.assign(session, { holder, farewell }).dispatchEvent(new Event("change"));
}

/** A path with its values escaped: path`models/${name}`. */
export const path = (parts, ...values) =>
  String.raw({ raw: parts }, ...values.map(encodeURIComponent));

/** A query string without its empty values. */
export function search(query = {}) {
  const given = Object.entries(query).filter(([, value]) => (value ?? "") !== "");
  return given.length ? `?${new URLSearchParams(given)}` : "";
}

async function send(method, route, options) {
  let { query, body, retryKey, key = sessionStorage.getItem(STORED_KEY) } = options;
  const headers = { Authorization: `Bearer ${key}` };
  if (retryKey) headers["Idempotency-Key"] = retryKey;
  if (body !== undefined && !(body instanceof FormData)) {
    headers["Content-Type"] = "application/json";
    body = JSON.stringify(body);
  }
  const request = { method, headers, body, cache: "no-store" };
  const response = await fetch(`v1/${route}${search(query)}`, request).catch(() => {
    const file = body instanceof FormData ? ", or the file has changed since it was chosen" : "";
    throw new ApiError({ detail: `The service cannot be reached${file}.` });
  });
  if (response.ok) return response;
  const { status } = response;
  const problem = await response.json().catch(() => ({}));
  const error = new ApiError({ detail: `The service answered ${status}.`, ...problem, status });
  if (status === 401 && session.holder) signOut(error);
  throw error;
}

const call = async (method, route, options) => (await send(method, route, options)).json();

export const get = (route, query) => call("GET", route, { query });
export const post = (route, body, query) => call("POST", route, { body, query });
export const put = (route, body) => call("PUT", route, { body });
export const remove = (route) => call("DELETE", route, {});

/** A `post` that may be repeated after an error: the same body in a row is recorded once. */
export function postOnce() {
  let last, retryKey;
  return (route, body) => {
    if (JSON.stringify(body) !== last) {
      last = JSON.stringify(body);
      retryKey = `console-${crypto.getRandomValues(new Uint32Array(4)).join("-")}`;
    }
    return call("POST", route, { body, retryKey });
  };
}

/** Save a reply as a file. A plain link could not carry the key. */
export async function download(route, query, fileName) {
  const href = URL.createObjectURL(await (await send("GET", route, { query })).blob());
  Object.assign(document.createElement("a"), { href, download: fileName }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
