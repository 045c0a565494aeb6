import {
  createAddress, createTable, formatBytes, formatCount, formatDuration, formatNumber, getElapsedMs, h, render,
} from "./dom.js";

// showStatus renders s, a response of /status.
export function showStatus(s) {
  render("identity", s.validator ? ["Validator ", createAddress(s.validator)] : "Observer",
    ` · up ${formatDuration(getElapsedMs(s.started, s.now))}`);
  render("build", `trestle ${s.version} · policy `, createAddress(s.policyDigest));
  render("findings",
    s.problems.map((text) => h("li.bad", h("strong", "Problem"), h("span", text))),
    s.warnings.map((text) => h("li.warn", h("strong", "Warning"), h("span", text))));
  render("totals", createTotals(s));
  render("networks", s.networks.map((n) => createNetworkCard(n, s)));
  render("committee", createCommitteeTable(s));
}

const createStatistic = (name, value, note) => h("div", h("dt", name), h("dd", value, note && h("small", note)));

function createTotals(s) {
  const sum = (values) => values.reduce((a, b) => a + b, 0);
  const formatTotal = (field) => formatNumber(sum(s.networks.map((n) => n.work[field])));
  const describeOldest = (field) => {
    const times = s.networks.map((n) => n.work[field]).filter(Boolean);
    return times.length > 0 && `oldest ${formatDuration(Math.max(...times.map((at) => getElapsedMs(at, s.now))))}`;
  };
  const unscanned = s.networks.filter((n) => n.trouble).map((n) => n.name);
  const blockedCount = sum(s.networks.map((n) => n.work.blocked));
  const unattestedNotes = [
    describeOldest("oldestUnattested"),
    blockedCount > 0 && `${formatNumber(blockedCount)} on blocked routes`,
    unscanned.length > 0 && `more may wait on ${unscanned.join(", ")}`,
  ].filter(Boolean);
  const routeCount = sum(s.networks.map((n) => n.routes));
  const kinds = Object.values(s.actors);
  return [
    createStatistic("Undelivered", formatTotal("undelivered"),
      describeOldest("oldestUndelivered") || `on ${formatCount(routeCount, "route")}`),
    createStatistic("Unattested", formatTotal("unattested"), unattestedNotes.join("; ") || "none waiting"),
    createStatistic("In the journal", formatTotal("journal"), `${formatTotal("setAside")} set aside`),
    createStatistic("Peers", formatNumber(s.peers.length), `${s.peers.filter((p) => p.address).length} proven`),
    createStatistic("Actors", formatNumber(sum(kinds.map((k) => k.actors))),
      formatCount(sum(kinds.map((k) => k.restarts)), "restart")),
    createStatistic("Store", formatBytes(s.store.bytes), `${formatBytes(s.store.freeBytes)} free`),
  ];
}

function createNetworkCard(n, s) {
  const { source } = n;
  const hasFinalBlock = source.final.time > 0;
  const [severity, state] =
    source.halt ? ["bad", "halted"] :
    source.paused ? ["warn", "paused"] :
    n.trouble ? ["bad", "not scanning"] :
    source.caughtUp ? ["good", "caught up"] : ["warn", "catching up"];
  return h("article.card",
    h("div.titled", h("h3", n.name, h("small", `${n.hub ? "hub" : "spoke"} · ${formatCount(n.routes, "route")}`)),
      h(`span.pill.${severity}`, state)),
    n.providerShortage && h("p.alarm", `${n.providerShortage}.`),
    h("dl",
      createStatistic("Final block", hasFinalBlock ? formatNumber(source.final.number) : "unknown",
        hasFinalBlock && `${formatDuration(getElapsedMs(source.final.time * 1000, s.now))} old`),
      hasFinalBlock && !n.trouble
        ? createStatistic("Lag", formatNumber(n.lag), "blocks")
        : createStatistic("Lag", "unknown"),
      createStatistic("Quorum", n.setId ? `${n.threshold} of ${n.members.length}` : "unknown",
        n.setId > 0 && [`set ${n.setId}`, n.absent > 0 && h("span.alarm", `, ${n.absent} absent`)])),
    createTable([["th", "Provider"], ["th.figure", "Reads"], ["th.figure", "Lag"], ["th", "Condition"]],
      n.endpoints.map(createEndpointRow)));
}

function createEndpointRow(e) {
  const condition = e.quotaSpent ? "quota spent" : e.trouble ? "failing" : e.doubt ?? "healthy";
  const severity = e.trouble ? "bad" : e.doubt ? "warn" : "good";
  return h("tr",
    h("td.wraps", { title: `provider ${e.operator}` }, e.endpoint),
    h("td.figure", { title: `${e.failures} failed` }, formatNumber(e.reads)),
    h("td.figure", formatNumber(e.lag)),
    h("td", h(`span.dot.${severity}`, { title: e.cause ?? condition }, condition)));
}

// describeMember returns the severity and the state of the member m of the status s.
function describeMember(m, s) {
  const isListed = (n) => n.members.some((other) => other.address === m.address);
  if (m.address === s.validator && s.networks.some((n) => isListed(n) && n.membership !== "active")) {
    return ["bad", "cannot sign"];
  }
  if (m.silent) return ["bad", "silent"];
  return m.lastVote ? ["good", "voting"] : ["idle", "none since the start"];
}

function createCommitteeTable(s) {
  if (!s.committee.length) return h("p.empty", "No validator set has been read yet.");
  const connected = new Set(s.peers.map((p) => p.address));
  return createTable([["th", "Member"], ["th", "Last vote"]], s.committee.map((m) => {
    const connection = m.address === s.validator ? "this validator" :
      connected.has(m.address) ? "connected" : "no direct link";
    const voteAge = m.lastVote && `${formatDuration(getElapsedMs(m.lastVote, s.now))} ago`;
    const [severity, state] = describeMember(m, s);
    return h("tr", h("td", createAddress(m.address), h("small", connection)),
      h("td", h(`span.dot.${severity}`, state), h("small", voteAge)));
  }));
}
