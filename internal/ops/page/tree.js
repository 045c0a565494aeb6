import { createTable, formatCount, formatDuration, formatNumber, h, render } from "./dom.js";

// openOverrides holds, by path, whether the user has opened or closed a branch.
const openOverrides = new Map();
let tree;

// toggleBranch opens or closes the branch at path.
export function toggleBranch(path) {
  openOverrides.set(path, !isOpen(tree.nodes.get(path)));
  renderTree();
}

// showTree renders a response of /actors.
export function showTree({ actors, omittedRoutes = {} }, isFiltered) {
  const root = { path: "", children: [] };
  const nodes = new Map([["", root]]);
  for (const actor of actors) {
    let parentPath = actor.path;
    while (!nodes.has(parentPath)) parentPath = parentPath.slice(0, Math.max(parentPath.lastIndexOf("/"), 0));
    const name = actor.path.slice(parentPath && parentPath.length + 1).replace(/([0-9a-f]{8})[0-9a-f]{56}/, "$1…");
    const node = { ...actor, name, children: [] };
    nodes.get(parentPath).children.push(node);
    nodes.set(node.path, node);
  }
  tree = { root, nodes, isFiltered, omittedRoutes };
  renderTree();
}

const hasFault = (node) => node.stuck || node.state !== "running" || node.restarts > 0 || node.children.some(hasFault);
const isOpen = (node) =>
  openOverrides.get(node.path) ?? (tree.isFiltered || node.kind === "worker" || hasFault(node));
const sumField = (node, field) => node.children.reduce((sum, child) => sum + sumField(child, field), node[field]);
const countDescendants = (node) => node.children.reduce((sum, child) => sum + 1 + countDescendants(child), 0);

function renderTree() {
  if (!tree.root.children.length) return render("actors", h("p.empty", "No actor's path contains that."));
  const headings = [["th", "Actor"], ["th", "State"], ["th.figure", "Mailbox"], ["th.figure.wide", "Peak"],
    ["th.figure.wide", "Handled"], ["th.figure", "Restarts"], ["th.wide", "Summary"]];
  const omitted = Object.entries(tree.omittedRoutes)
    .map(([network, n]) => `${formatCount(n, "more route")} of ${network}`);
  render("actors", createTable(headings, tree.root.children.map((node) => createRows(node, 0))),
    omitted.length > 0 &&
      h("p.empty", `Not shown: ${omitted.join(", ")}. Failing routes come first; filter to find another.`));
}

// createRows returns the rows of node and, if it is open, of its descendants. A closed branch shows their sums.
function createRows(node, depth) {
  const isBranch = node.children.length > 0;
  const isClosed = isBranch && !isOpen(node);
  const getValue = (field) => (isClosed ? sumField(node, field) : node[field]);
  const name = isBranch
    ? h("button.branch", { type: "button", "data-path": node.path, "aria-expanded": !isClosed }, node.name)
    : h("span.leaf", node.name);
  const summary = [
    isClosed ? formatCount(countDescendants(node), "actor") : node.line,
    node.lastReason && `last crash: ${node.lastReason}`,
  ].filter(Boolean).join("; ");
  const state = node.stuck ? "stuck" : node.state;
  const row = h("tr", { "data-key": node.path },
    h(`th.depth-${depth}`, { scope: "row", title: node.path }, name, !isBranch && h("small.narrow", summary)),
    h("td", h(state === "running" ? "span.dot.good" : "span.dot.bad", state),
      node.handlingNanos > 1e9 && h("small", `busy for ${formatDuration(node.handlingNanos / 1e6)}`)),
    h("td.figure", formatNumber(getValue("mailbox"))),
    h("td.figure.wide.muted", !isClosed && formatNumber(node.mailboxPeak)),
    h("td.figure.wide", formatNumber(getValue("processed"))),
    h(getValue("restarts") ? "td.figure.alarm" : "td.figure", formatNumber(getValue("restarts"))),
    h("td.wide.muted.wraps", summary));
  return [row, !isClosed && node.children.map((child) => createRows(child, depth + 1))];
}
