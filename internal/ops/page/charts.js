import { createLoader, fetchJSON } from "./client.js";
import {
  createError, formatCount, formatDateTime, formatDuration, formatNumber, getElapsedMs, getElement, h, render,
} from "./dom.js";

// CHART_HEIGHT and BAR_SPACING are in the units of a chart's viewBox.
const CHART_HEIGHT = 100;
const BAR_SPACING = 10;

// A series is [field of a bucket, label, stage whose colour it has]. Each is drawn in front of the previous one.
const TRANSFER_SERIES = [
  ["count", "unattested", "partial-quorum"],
  ["attested", "attested", "attested"],
  ["delivered", "delivered", "delivered"],
];
const LATENCY_SERIES = [["maxLatencyMs", "slowest", "signed"], ["medianLatencyMs", "median", "verified"]];

const fetchActivity = () => fetchJSON("activity", { window: getElement("window").value });

export const refreshCharts = createLoader(fetchActivity, ({ result, error }) => {
  if (error) return render("activity", createError(error));
  const { buckets, bucketSeconds, count, truncated } = result;
  const describeCounts = (b) => `${formatCount(b.count, "transfer")}, ${formatNumber(b.delivered)} delivered`;
  const describeLatency = (b) =>
    `median ${formatDuration(b.medianLatencyMs)}, slowest ${formatDuration(b.maxLatencyMs)}`;
  render("activity",
    createChart(result, {
      title: `Transfers per ${formatDuration(bucketSeconds * 1000)}`, series: TRANSFER_SERIES,
      headline: truncated ? `the newest ${formatNumber(count)}` : `${formatNumber(count)} in total`,
      formatValue: formatNumber, describeBucket: describeCounts,
    }),
    createChart(result, {
      title: "Verification to attestation", series: LATENCY_SERIES,
      headline: buckets.some((b) => b.attested) ? `median ${formatDuration(result.medianLatencyMs)}` : "none",
      formatValue: formatDuration, describeBucket: describeLatency,
    }));
});

function createChart({ buckets, now }, { title, headline, series, formatValue, describeBucket }) {
  const [[largestField]] = series;
  const maximum = Math.max(...buckets.map((bucket) => bucket[largestField]));
  const createBar = (bucket, i) => bucket[largestField] > 0 && h("g",
    h("title", `${formatDateTime(bucket.start)}: ${describeBucket(bucket)}`),
    series.map(([field, , stage]) => {
      const height = bucket[field] && Math.max(CHART_HEIGHT * bucket[field] / maximum, 1);
      const box = { x: i * BAR_SPACING + 1, y: CHART_HEIGHT - height, width: BAR_SPACING - 2, height };
      return h("rect", { ...box, "data-stage": stage });
    }));
  return h("figure",
    h("figcaption", h("small", title), h("strong", headline)),
    h("small.scale", maximum > 0 ? formatValue(maximum) : "no data"),
    h("svg", {
      viewBox: `0 0 ${buckets.length * BAR_SPACING} ${CHART_HEIGHT}`, preserveAspectRatio: "none", role: "img",
      "aria-label": `${title}: ${headline}`,
    }, buckets.map(createBar)),
    h("div.axis", h("small", `${formatDuration(getElapsedMs(buckets[0].start, now))} ago`), h("small", "now")),
    h("div.legend", series.map(([, label, stage]) => h("span.dot", { "data-stage": stage }, label))));
}

getElement("window").addEventListener("change", refreshCharts);
