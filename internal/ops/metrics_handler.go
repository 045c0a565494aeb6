package ops

import (
	"bufio"
	"fmt"
	"net/http"
	"strconv"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/common/expfmt"

	"github.com/trestle/trestle/messages"
)

// serveMetrics writes the metrics of registry and XGR's gauges, in the Prometheus text format.
func (v View) serveMetrics(w http.ResponseWriter, registry prometheus.Gatherer) {
	families, err := registry.Gather()
	if err != nil {
		http.Error(w, "gather metrics: "+err.Error(), http.StatusInternalServerError)
		return
	}
	w.Header().Set("Content-Type", string(expfmt.NewFormat(expfmt.TypeTextPlain)))
	out := bufio.NewWriterSize(w, writeBufferSize)
	for _, family := range families {
		_, _ = expfmt.MetricFamilyToText(out, family) // Fails only if the client has disconnected.
	}
	writeXGRGauges(out, v.Worker.IndexerStatus(time.Now()))
	_ = out.Flush() // Fails only if the client has disconnected.
}

// routeGauges are the gauges that XGR's own worker exports for each route, under its names.
var routeGauges = []struct {
	name, help string
	getValue   func(*messages.RouteHealth) float64
}{
	{
		"edge_interchain_iln_direct_lag_blocks", "Final blocks that are still unread for the route.",
		func(route *messages.RouteHealth) float64 { return float64(route.BlockLag) },
	},
	{
		"edge_interchain_iln_direct_ready", "1 if the route is scanned up to the final head.",
		func(route *messages.RouteHealth) float64 { return boolToFloat(route.State == messages.StateOK) },
	},
	{
		"edge_interchain_iln_source_rpc_up", "0 if the route cannot be scanned.",
		func(route *messages.RouteHealth) float64 {
			return boolToFloat(route.State != messages.StateUnavailable)
		},
	},
}

// writeXGRGauges streams XGR's gauges to out, whose write errors are sticky. They bypass the registry, which would
// allocate, hash and sort each of the three series per route, at several times the cost of the rest of a scrape.
//
// SECURITY: the labels need no escaping. A route label is alphanumeric, and the policy restricts a network's name.
func writeXGRGauges(out *bufio.Writer, indexer messages.IndexerStatus) {
	const header = "# HELP %[1]s %[2]s\n# TYPE %[1]s gauge\n"
	fmt.Fprintf(out, header+"%[1]s %[3]v\n", "edge_interchain_iln_worker_up",
		"1 while the worker's heartbeat is fresh.", boolToFloat(indexer.WorkerAlive))
	var line []byte
	for _, gauge := range routeGauges {
		fmt.Fprintf(out, header, gauge.name, gauge.help)
		for i := range indexer.Routes {
			route := &indexer.Routes[i]
			line = line[:0]
			for _, part := range [...]string{gauge.name, `{route="`, route.Route, `",source="`, route.Source, `"} `} {
				line = append(line, part...)
			}
			line = append(strconv.AppendFloat(line, gauge.getValue(route), 'f', -1, 64), '\n')
			_, _ = out.Write(line)
		}
	}
}
