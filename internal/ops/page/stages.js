import { formatDateTime, formatDuration, getElapsedMs, h } from "./dom.js";

// STAGES describes each stage of `trestle explain`. transfers.css gives each its colour.
export const STAGES = {
  "unknown": "The worker knows of no such transfer, or does not serve its route",
  "not-final": "Its block is not final yet",
  "pending": "The worker is about to verify it",
  "witnesses-missing": "Too few providers have answered",
  "witnesses-disagree": "The providers disagree",
  "journal": "It could not be verified yet, and is retried",
  "refuted": "The providers disproved it",
  "paused": "Its source or route is paused",
  "halted": "Its source is halted by a reorg",
  "unusable": "The destination router cannot accept it",
  "cannot-sign": "It is verified, and this validator cannot sign it",
  "partial-quorum": "It waits for more votes",
  "attested": "It has a quorum, and waits for delivery",
  "stale": "Its attestation is for an earlier validator set or ISM",
  "delivery-reverts": "It is attested, and its delivery reverts",
  "delivered": "It is delivered",
  "payout-deferred": "It is delivered, and the router keeps the coin for the recipient",
};

export const createStagePill = (stage) => h("span.pill", { "data-stage": stage, title: STAGES[stage] ?? "" }, stage);

// formatAmount returns the exact amount of transfer, as in "1,250.5 USDC".
export function formatAmount({ amount, decimals, symbol, token }) {
  if (amount === null) return "amount unknown";
  const scale = 10n ** BigInt(decimals ?? 0);
  const integerPart = (BigInt(amount) / scale).toLocaleString("en");
  const fraction = (BigInt(amount) % scale).toString().padStart(decimals ?? 0, "0").replace(/0+$/, "");
  const unit = decimals === undefined ? "units" : symbol ?? token.slice(0, 10);
  return `${integerPart}${fraction && "."}${fraction} ${unit}`;
}

// createTimeline shows the steps that transfer has reached: the age of the first, and the time from it to each other.
// A stale attestation does not count as reached.
export function createTimeline({ stage, times, attestations }, now) {
  const steps = [
    { name: "sent", at: times.sent },
    { name: "verified", at: times.verified },
    { name: "signed", at: times.signed },
    { name: "attested", at: attestations.at(-1)?.time, isReached: attestations.length > 0 },
    { name: "delivered", at: times.delivered, isReached: stage === "delivered" || stage === "payout-deferred" },
  ];
  if (stage === "stale") steps[3] = { name: "stale", isReached: false };
  const first = steps.find((step) => step.at);
  return h("span.timeline", steps.map((step) => {
    const { name, at, isReached = Boolean(at) } = step;
    const elapsed = step === first
      ? `${formatDuration(getElapsedMs(at, now))} ago`
      : at && `+${formatDuration(getElapsedMs(first.at, at))}`;
    return h(isReached ? "span.step.reached" : "span.step", { "data-stage": name, title: at ? formatDateTime(at) : "" },
      h("span", name), isReached ? h("small", elapsed) : h("span.sr-only", ": not reached"));
  }));
}
