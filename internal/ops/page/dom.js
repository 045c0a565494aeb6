const SVG_TAGS = new Set(["svg", "g", "rect", "line", "title"]);

// h creates an element from a "tag.class" selector, optional attributes and children.
// SECURITY: a child that is not a node becomes a text node, so untrusted text is never parsed as markup.
export function h(selector, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = SVG_TAGS.has(tag)
    ? document.createElementNS("http://www.w3.org/2000/svg", tag)
    : document.createElement(tag);
  if (classes.length) element.classList.add(...classes);
  if (children[0]?.constructor === Object) {
    for (const [name, value] of Object.entries(children.shift())) element.setAttribute(name, value);
  }
  element.append(...dropEmpty(children));
  return element;
}

const dropEmpty = (children) => children.flat(Infinity).filter((child) => child || child === 0);

export const getElement = (id) => document.getElementById(id);

// render patches only the differing children of element id, so that focus, selection and scrolling survive. An element
// with a data-key is reused only for the same key, so the focus stays on the same item when a list shifts.
export function render(id, ...children) {
  patchChildren(getElement(id), h("div", children));
}

const getKey = (node) => node.dataset?.key;

function patchChildren(current, target) {
  const nodes = [...target.childNodes];
  const keys = new Set(nodes.map(getKey));
  for (const child of [...current.childNodes]) if (!keys.has(getKey(child))) child.remove();
  nodes.forEach((node, i) => {
    const existing = current.childNodes[i];
    if (existing && getKey(existing) === getKey(node)) patch(existing, node);
    else current.insertBefore(node, existing ?? null);
  });
  while (current.childNodes.length > nodes.length) current.lastChild.remove();
}

function patch(current, target) {
  if (current.isEqualNode(target)) return;
  if (current.nodeName !== target.nodeName || !(target instanceof Element)) return current.replaceWith(target);
  for (const name of current.getAttributeNames()) if (!target.hasAttribute(name)) current.removeAttribute(name);
  for (const { name, value } of target.attributes) current.setAttribute(name, value);
  patchChildren(current, target);
}

// createTable takes each of headings as [selector, text].
export function createTable(headings, rows) {
  const head = headings.map(([selector, text]) => h(selector, { scope: "col" }, text));
  return h("table", h("thead", h("tr", head)), h("tbody", rows));
}

export const formatNumber = (n) => n.toLocaleString("en");
export const formatCount = (n, noun) => `${formatNumber(n)} ${noun}${n === 1 ? "" : "s"}`;
export const abbreviate = (hex) => `${hex.slice(0, 6)}…${hex.slice(-4)}`;
export const createAddress = (hex) => h("code", { title: hex }, abbreviate(hex));
export const createError = (error) => h("p.verdict.empty", h("span.pill.bad", "error"), error.message);
export const formatTimeOfDay = (time) => new Date(time).toLocaleTimeString("en-GB");
export const formatDateTime = (time) =>
  new Date(time).toLocaleString("en-GB", { dateStyle: "medium", timeStyle: "long" });
export const getElapsedMs = (from, to) => Math.max(new Date(to) - new Date(from), 0);

export function formatDuration(ms) {
  if (ms < 1000) return `${Math.round(ms)} ms`;
  if (ms < 10e3) return `${(ms / 1000).toFixed(1)} s`;
  if (ms < 120e3) return `${Math.round(ms / 1000)} s`;
  if (ms < 7200e3) return `${Math.round(ms / 60e3)} min`;
  if (ms < 172800e3) return `${Math.round(ms / 3600e3)} h`;
  return `${Math.round(ms / 86400e3)} days`;
}

export function formatBytes(n) {
  if (n < 2 ** 20) return `${Math.round(n / 2 ** 10)} KiB`;
  return n < 2 ** 30 ? `${(n / 2 ** 20).toFixed(1)} MiB` : `${(n / 2 ** 30).toFixed(1)} GiB`;
}
