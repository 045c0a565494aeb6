import { refreshCharts } from "./charts.js";
import { createLoader, debounce, fetchJSON } from "./client.js";
import { createError, formatTimeOfDay, formatDuration, getElement, h, render } from "./dom.js";
import { showStatus } from "./status.js";
import { refreshTransferList, restoreTransferFilter } from "./transfer_list.js";
import { refreshTransferView, restoreTransferView } from "./transfer_view.js";
import { showTree, toggleBranch } from "./tree.js";

const POLL_INTERVAL_MS = 2000;
// Each refresh walks the tree twice, so a large one is polled less often: 10,000 routes double the interval.
const DELAY_PER_ACTOR_MS = 0.05;
// The data is outdated once a poll is overdue by more than MAX_OVERDUE_MS.
const MAX_OVERDUE_MS = 4000;
const ROUTES_PER_NETWORK = 8;

// lastStatus describes the newest response of /status, and is undefined before the first.
let lastStatus;
let hasPollFailed = false;
let pollIntervalMs = POLL_INTERVAL_MS;
// pollTimer is undefined while a poll is in flight.
let pollTimer;

const isFrozen = () => getElement("freeze").ariaPressed === "true";

async function fetchTree() {
  const path = getElement("filter").value.trim();
  return [await fetchJSON("actors", { path, routes: ROUTES_PER_NETWORK }), path !== ""];
}

const refreshTree = createLoader(fetchTree, ({ result, error }) =>
  (error ? render("actors", createError(error)) : showTree(...result)));

// decideState returns the severity and text of the page's state, and why its data is outdated, if it is.
function decideState() {
  if (isFrozen()) return ["warn", "Frozen", "The page is frozen"];
  const isOverdue = lastStatus && Date.now() - lastStatus.receivedAt > pollIntervalMs + MAX_OVERDUE_MS;
  if (isOverdue && document.hidden) return ["idle", "Paused", "The page does not refresh in a hidden tab"];
  if (hasPollFailed || isOverdue) return ["bad", "No answer from the worker", "The worker does not answer"];
  if (!lastStatus) return ["idle", "Connecting"];
  return lastStatus.isReady ? ["good", "Ready"] : ["bad", "Not ready"];
}

// showState runs on a timer of its own, because a request to a suspended worker neither succeeds nor fails.
function showState() {
  const [severity, state, outdatedReason] = decideState();
  document.title = `${state} · Trestle`;
  document.body.classList.toggle("outdated", Boolean(outdatedReason));
  render("state", h(`span.pill.${severity}`, state));
  render("freshness", outdatedReason && lastStatus && `${outdatedReason}. ` +
    `This data is from ${formatTimeOfDay(lastStatus.receivedAt)}, ` +
    `${formatDuration(Date.now() - lastStatus.receivedAt)} ago.`);
}

async function refreshAll() {
  const status = await fetchJSON("status").catch(() => undefined); // showState reports the failure.
  if (isFrozen()) return;
  hasPollFailed = !status;
  if (!status) return;
  lastStatus = { isReady: status.ready, receivedAt: Date.now() };
  const actorCount = Object.values(status.actors).reduce((sum, kind) => sum + kind.actors, 0);
  pollIntervalMs = POLL_INTERVAL_MS + actorCount * DELAY_PER_ACTOR_MS;
  showStatus(status);
  showState();
  await Promise.all([refreshTransferView(), refreshTransferList(), refreshCharts(), refreshTree()]);
}

async function poll() {
  pollTimer = undefined;
  try {
    if (!lastStatus || !document.hidden && !isFrozen()) await refreshAll();
  } finally {
    pollTimer = setTimeout(poll, pollIntervalMs);
  }
}

// pollNow starts the next poll early, unless one is in flight.
function pollNow() {
  if (pollTimer === undefined) return;
  clearTimeout(pollTimer);
  poll();
}

function restoreFromURL() {
  restoreTransferFilter();
  restoreTransferView();
}

getElement("actors").addEventListener("click", ({ target }) => {
  if (target.dataset.path) toggleBranch(target.dataset.path);
});
getElement("freeze").addEventListener("click", ({ target }) => {
  target.ariaPressed = !isFrozen();
  if (isFrozen()) showState();
  else pollNow();
});
getElement("filter").addEventListener("input", debounce(refreshTree));
document.addEventListener("visibilitychange", pollNow);
addEventListener("popstate", restoreFromURL);

restoreFromURL();
poll();
setInterval(showState, 1000);
