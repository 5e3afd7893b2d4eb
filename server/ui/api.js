// Calls the HTTP API under /v1, with the login that the browser gave for the page. No call throws.
// Each gives {value}, or {error} with the API's `code`, `message` and `remedy`.

const READ_TIMEOUT_MS = 6000;
// Longer than a node tries before it answers, so that its own verdict normally arrives.
const LONG_TIMEOUT_MS = 60000;

const NO_ANSWER = { code: "no_answer", message: "the node does not answer" };
const LOST_ANSWER = {
  code: "outcome_unknown",
  message: "no answer came from the node",
  remedy: "look at the queue before you do it again",
};

// A browser resolves the segments "." and "..", however they are escaped. The API drops a name's "~".
const inPath = (segment) => (/^\.\.?$/.test(segment) ? `~${segment}` : encodeURIComponent(segment));

// `silence` is the error for an answer that is missing, or that is a proxy's and not the API's.
async function call(segments, query, options, timeoutMs, silence) {
  // The base leaves out a user name in the page's address, with which fetch would refuse it.
  const url = new URL(`../v1/${segments.map(inPath).join("/")}`, location.origin + location.pathname);
  url.search = new URLSearchParams(Object.entries(query).filter(([, value]) => value != null));
  try {
    const response = await fetch(url, { ...options, signal: AbortSignal.timeout(timeoutMs) });
    const json = await response.json();
    if (response.ok) return { value: json };
    return { error: json.error?.code ? json.error : silence };
  } catch {
    return { error: silence };
  }
}

export const get = (segments, query = {}) => call(segments, query, {}, READ_TIMEOUT_MS, NO_ANSWER);

// For a question to a queue's partitions, which may wait for an owner or read through a backlog.
export const getPatiently = (segments, query) => call(segments, query, {}, LONG_TIMEOUT_MS, NO_ANSWER);

export function post(segments, body = {}, headers = {}) {
  const options = {
    method: "POST",
    headers: { "Content-Type": "application/json", ...headers },
    body: JSON.stringify(body),
  };
  return call(segments, {}, options, LONG_TIMEOUT_MS, LOST_ANSWER);
}

// The stats of all queues, however many pages they take.
export async function getStats() {
  for (let queues = [], cursor; ; ) {
    const { value, error } = await get(["stats"], { count: 10000, cursor });
    if (error) return { error };
    queues = queues.concat(value.queues);
    cursor = value.next;
    if (!cursor) return { value: { ...value, queues } };
  }
}

export const unanswered = (answer) => answer.error === NO_ANSWER;
export const pause = (ms) => new Promise((resolve) => setTimeout(resolve, ms));

// Why the key that `identity` describes may not do something, or null if it may. The page asks this
// before it calls, since the node logs every denial.
export function denial(identity, right, queue) {
  if (!identity) return "The key's rights are not known yet.";
  return identity.rights.includes(right) ? null : `The key “${identity.key}” lacks the right ${right}=${queue}.`;
}
