import { buildURL, createLoader, debounce, fetchJSON, findHashes, getParameter } from "./client.js";
import { abbreviate, createAddress, createError, getElement, h, render } from "./dom.js";
import { STAGES, createStagePill, createTimeline, formatAmount } from "./stages.js";

const PAGE_SIZE = 10;
// FILTERS names the controls of the filter, and their parameters in the page's URL and in GET /transfers.
const FILTERS = ["search", "stage", "order"];

// cursors holds the cursor of each page after the first, up to the current one.
let cursors = [];
// currentPage is the page on display, with the query that selected it.
let currentPage;

const buildQuery = () => ({
  ...Object.fromEntries(FILTERS.map((name) => [name, getParameter(name)])), cursor: cursors.at(-1), limit: PAGE_SIZE,
});

async function fetchPage() {
  const query = buildQuery();
  return { ...await fetchJSON("transfers", query), queryKey: JSON.stringify(query) };
}

export const refreshTransferList = createLoader(fetchPage, ({ result, error }) => {
  const queryKey = JSON.stringify(buildQuery());
  if (result && result.queryKey !== queryKey) return;
  const previous = currentPage?.queryKey === queryKey ? currentPage : undefined;
  currentPage = result ?? previous;
  if (result && previous) retainFocusedRow(previous.transfers, result.transfers);
  render("transfers", error && createError(error), currentPage && createList(currentPage));
  render("page-number", `Page ${cursors.length + 1}`);
  getElement("previous-page").disabled = cursors.length === 0;
  getElement("next-page").disabled = !currentPage?.nextCursor;
  getElement("pager").hidden = cursors.length === 0 && !currentPage?.nextCursor;
});

// retainFocusedRow adds the focused transfer of previous to current, if new transfers have displaced it.
function retainFocusedRow(previous, current) {
  const isFocused = (transfer) => transfer.messageId === document.activeElement.dataset.id;
  if (previous.some(isFocused) && !current.some(isFocused)) current.push(previous.find(isFocused));
}

function createList({ transfers, now }) {
  if (transfers.length === 0) {
    const isFiltered = getParameter("search") || getParameter("stage") || cursors.length > 0;
    return h("p.empty", isFiltered ? "No transfer matches." : "No transfer is in the history yet.");
  }
  return h("ol", { "data-key": "list" }, transfers.map((t) => h("li", { "data-key": t.route + t.messageId },
    h("a", { href: `?transfer=${t.messageId}`, "data-id": t.messageId },
      h("span", h("code.identifier", abbreviate(t.messageId)), h("small", `${t.source} → ${t.destination}`)),
      h("span.amount", h("bdi", formatAmount(t)), t.recipient && h("small", "to ", createAddress(t.recipient))),
      h("span.stage", createStagePill(t.stage)),
      createTimeline(t, now)))));
}

// restoreTransferFilter sets the controls from the page's URL, and shows the first page if that changes one.
export function restoreTransferFilter() {
  if (FILTERS.every((name) => getFilterValue(name) === getParameter(name))) return;
  for (const name of FILTERS) getElement(name).value = getParameter(name);
  showPage([]);
}

// getFilterValue returns the value of the control name. A pasted link is reduced to its hash.
function getFilterValue(name) {
  const text = getElement(name).value.trim();
  const hashes = findHashes(text);
  return hashes.length === 1 ? hashes[0] : text;
}

function applyFilter() {
  history.replaceState(null, "", buildURL(Object.fromEntries(FILTERS.map((name) => [name, getFilterValue(name)]))));
  showPage([]);
}

function showPage(pageCursors) {
  cursors = pageCursors;
  refreshTransferList();
}

render("stage", h("option", { value: "" }, "Any stage"),
  ["undelivered", ...Object.keys(STAGES)].map((stage) => h("option", stage)));
getElement("transfer-filter").addEventListener("input", debounce(applyFilter));
getElement("transfer-filter").addEventListener("submit", (event) => event.preventDefault());
getElement("previous-page").addEventListener("click", () => showPage(cursors.slice(0, -1)));
getElement("next-page").addEventListener("click", () => {
  const nextCursor = currentPage?.nextCursor;
  if (nextCursor && nextCursor !== cursors.at(-1)) showPage([...cursors, nextCursor]);
});
