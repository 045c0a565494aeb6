import { buildURL, fetchJSON, findHashes, getParameter } from "./client.js";
import { createError, formatTimeOfDay, formatDateTime, getElement, h, render } from "./dom.js";
import { createStagePill, createTimeline, formatAmount } from "./stages.js";

// The history needs no RPC call, so it is read at each poll. An explanation costs RPC calls, so it is requested when
// the stage changes, and otherwise at intervals that double.
const MIN_EXPLAIN_INTERVAL_MS = 4000;
const MAX_EXPLAIN_INTERVAL_MS = 64000;

// view is the state of the displayed transfer, or undefined.
let view;
// inputError says why the text in the form names no transfer. It is shown in place of a view.
let inputError;

// openTransfer shows the transfer with the hash or message ID id, and puts it in the page's URL. "" closes the view.
export function openTransfer(id) {
  if (id !== getParameter("transfer")) history.pushState(null, "", buildURL({ transfer: id }));
  restoreTransferView();
}

// restoreTransferView shows the transfer that the page's URL names, if any.
export function restoreTransferView() {
  const id = getParameter("transfer");
  getElement("id").value = id;
  inputError = undefined;
  view = id
    ? { id, records: [], explanations: [], nextExplainAt: 0, intervalMs: MIN_EXPLAIN_INTERVAL_MS }
    : undefined;
  renderView();
  refreshTransferView();
}

export async function refreshTransferView() {
  const current = view;
  if (!current) return;
  try {
    const { transfers, now } = await fetchJSON(`transfers/${encodeURIComponent(current.id)}`);
    const listStages = (records) => records.map((record) => record.stage).join();
    if (listStages(transfers) !== listStages(current.records)) {
      Object.assign(current, { explanations: [], nextExplainAt: 0, intervalMs: MIN_EXPLAIN_INTERVAL_MS });
    }
    Object.assign(current, { records: transfers, now, historyError: undefined });
    if (!current.isExplaining && Date.now() >= current.nextExplainAt) refreshExplanation(current);
  } catch (error) {
    current.historyError = error;
  }
  renderView();
}

async function refreshExplanation(current) {
  current.isExplaining = true;
  current.nextExplainAt = Infinity;
  let areAllDelivered = false;
  try {
    const first = await fetchJSON("explain", { id: current.id });
    if (current.nextExplainAt === 0) return; // The stage changed meanwhile, so the next poll asks again.
    const explanations = [first, ...(first.others ?? [])];
    Object.assign(current, { explanations, explainedAt: Date.now(), explainError: undefined });
    areAllDelivered = explanations.every(({ stage }) => stage === "delivered");
  } catch (error) {
    current.explainError = error;
  } finally {
    current.isExplaining = false;
  }
  if (!areAllDelivered) current.nextExplainAt = Date.now() + current.intervalMs;
  current.intervalMs = Math.min(2 * current.intervalMs, MAX_EXPLAIN_INTERVAL_MS);
  renderView();
}

function renderView() {
  if (!view) return render("explanation", inputError && createError(inputError));
  const { records, explanations } = view;
  const error = view.historyError ?? view.explainError;
  const ids = new Set([...explanations, ...records].map(({ messageId }) => messageId));
  const findByMessageId = (items, id) => items.find(({ messageId }) => messageId === id);
  render("explanation",
    error && createError(error),
    !error && ids.size === 0 && h("p.empty", "Asking the chains…"),
    [...ids].map((id) => createTransfer(findByMessageId(records, id), findByMessageId(explanations, id))),
    h("div.actions", { "data-key": "actions" },
      h("a", { href: `?transfer=${encodeURIComponent(view.id)}` }, "Link to this transfer"),
      h("small", explanations.length > 0 && `Chains last read at ${formatTimeOfDay(view.explainedAt)}`),
      h("button", { type: "button", id: "close-transfer" }, "Close")));
}

// formatInlineCode wraps the parts of text between backticks in code elements.
const formatInlineCode = (text) => text.split("`").map((part, i) => (i % 2 ? h("code", part) : part));

// createTransfer shows a transfer's record in the history and its explanation, of which one may be undefined. The
// explanation's stage takes precedence, since it includes reads of the chains.
function createTransfer(record, explanation) {
  const { stage, summary, details, advice } = explanation ?? record;
  return h("article",
    h("p.verdict", { role: "status" }, createStagePill(stage), h("strong", summary)),
    details?.length > 0 && h("ul", details.map((detail) => h("li", formatInlineCode(detail)))),
    advice && advice !== "Nothing." && h("p.advice", formatInlineCode(advice)),
    record && createTimeline({ ...record, stage }, view.now),
    h("dl", listFields(record ?? explanation)
      .filter(([, value]) => value)
      .map(([name, value]) => h("div", h("dt", name), h("dd", value)))));
}

// listFields returns the name and value of each field of t, a record or an explanation. An unknown value is falsy.
function listFields(t) {
  const createCode = (hex) => hex && h("code", hex);
  const attestation = t.attestations?.at(-1);
  return [
    ["Amount", t.amount && h("bdi", formatAmount(t))],
    ["Route", t.source && `${t.source} → ${t.destination}`],
    ["Sender", createCode(t.sender)],
    ["Recipient", createCode(t.recipient)],
    ["Token", t.token && BigInt(t.token) !== 0n && createCode(t.token)],
    ["Sent", [t.times?.sent && formatDateTime(t.times.sent), t.block && `block ${t.block}`].filter(Boolean).join(", ")],
    ["Message ID", createCode(t.messageId)],
    ["Source transaction", createCode(t.txHash)],
    ["Verified by", t.providers?.join(", ")],
    ["Validator fee", t.fee && `${BigInt(t.fee).toLocaleString("en")} wei`],
    [`Signers in set ${attestation?.setId}`, attestation?.signers.length && attestation.signers.map(createCode)],
    ["Delivery transaction", createCode(t.deliveryTxHash)],
  ];
}

getElement("explain").addEventListener("submit", (event) => {
  event.preventDefault();
  const hashes = findHashes(getElement("id").value);
  if (hashes.length === 1) return openTransfer(hashes[0]);
  view = undefined;
  history.replaceState(null, "", buildURL({ transfer: "" }));
  inputError = new Error(hashes.length === 0
    ? "That holds no transaction hash or message ID, which has 64 hex digits."
    : `That holds ${hashes.length} different hashes. Give one of them.`);
  renderView();
});
getElement("explanation").addEventListener("click", ({ target }) => {
  if (target.id === "close-transfer") openTransfer("");
});
getElement("transfers").addEventListener("click", (event) => {
  const id = event.target.closest("a")?.dataset.id;
  if (!id || event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  openTransfer(id);
  getElement("explanation").focus({ preventScroll: true });
  getElement("explain").scrollIntoView();
});
