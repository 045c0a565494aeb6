const TIMEOUT_MS = 30000;

// fetchJSON requests path from the worker, with the non-empty values of query. Its errors are sentences for the user.
export async function fetchJSON(path, query = {}) {
  const parameters = new URLSearchParams(Object.entries(query).filter(([, value]) => value));
  let response, body;
  try {
    response = await fetch(`${path}?${parameters}`, { signal: AbortSignal.timeout(TIMEOUT_MS) });
    body = await response.text();
  } catch (cause) {
    const failure = cause.name === "TimeoutError" ? `did not answer in ${TIMEOUT_MS / 1000} s` : "cannot be reached";
    throw new Error(`The worker ${failure}. Check that it is running; this page keeps trying.`, { cause });
  }
  if (response.ok) return JSON.parse(body);
  const isPlainText = response.headers.get("Content-Type")?.startsWith("text/plain");
  throw new Error(isPlainText ? body.trim() : `The request failed with HTTP status ${response.status}.`);
}

// createLoader returns a function that calls request, and passes its result or error to show, unless the result of a
// later call has been shown.
export function createLoader(request, show) {
  let startedCount = 0;
  let lastShownSequence = 0;
  return async () => {
    const sequence = ++startedCount;
    const outcome = await request().then((result) => ({ result }), (error) => ({ error }));
    if (sequence < lastShownSequence) return;
    lastShownSequence = sequence;
    show(outcome);
  };
}

// findHashes returns the distinct 32-byte hashes in text, which may be an explorer's link.
export function findHashes(text) {
  const matches = text.toLowerCase().matchAll(/\b(?:0x)?([0-9a-f]{64})\b/g);
  return [...new Set(matches.map((match) => `0x${match[1]}`))];
}

// getParameter returns a query parameter of the page's URL, or "".
export const getParameter = (name) => new URLSearchParams(location.search).get(name) ?? "";

// buildURL returns the page's URL with changes applied to its query. An empty value removes a parameter.
export function buildURL(changes) {
  const url = new URL(location);
  for (const [name, value] of Object.entries(changes)) {
    if (value) url.searchParams.set(name, value);
    else url.searchParams.delete(name);
  }
  return url;
}

// debounce returns a function that calls action once its own calls have paused.
export function debounce(action) {
  let timer;
  return () => {
    clearTimeout(timer);
    timer = setTimeout(action, 250);
  };
}
