// Package doctor checks whether a configuration can sign: its endpoints, contracts, keys, peers and host. It needs no
// running worker, does not affect one, and writes nothing.
package doctor

import (
	"context"
	"fmt"
	"slices"
	"sync"

	"github.com/trestle/trestle/internal/config"
)

// Status is the outcome of a check.
type Status string

// Only Fail means that some route could not be signed.
const (
	OK   Status = "ok"
	Info Status = "info"
	Warn Status = "warn"
	Fail Status = "fail"
)

// Check is the result of one check.
type Check struct {
	// Subject is "worker", a network, or "network/endpoint".
	Subject string `json:"subject"`
	Name    string `json:"check"`
	Status  Status `json:"status"`
	Detail  string `json:"detail"`
	// Advice is the remedy. It is empty if Status is OK.
	Advice string `json:"advice,omitempty"`
}

// Report holds all checks: each network's after those of its endpoints, then the worker's own.
type Report struct {
	// OK is true if no check failed.
	OK     bool    `json:"ok"`
	Checks []Check `json:"checks"`
}

// Count returns the number of checks with status.
func (r Report) Count(status Status) (n int) {
	for _, check := range r.Checks {
		if check.Status == status {
			n++
		}
	}
	return n
}

// checkList collects the checks of one subject.
type checkList struct {
	subject string
	checks  []Check
}

func (c *checkList) addOK(name, format string, args ...any) {
	c.add(OK, name, fmt.Sprintf(format, args...), "")
}

func (c *checkList) add(status Status, name, detail, advice string) {
	c.checks = append(c.checks, Check{c.subject, name, status, detail, advice})
}

// RunChecks runs every check against cfg. progress is the state of its data directory.
func RunChecks(ctx context.Context, cfg config.Config, progress Progress) Report {
	host := &hostChecker{subject: "worker", config: cfg, progress: progress}
	host.checkKeys()
	host.checkDisk()

	var networks []*networkChecker
	for _, n := range cfg.Policy.Networks {
		networks = append(networks, newNetworkChecker(host, n))
		defer networks[len(networks)-1].close()
	}
	runParallel(networks, func(n *networkChecker) { n.checkAsSource(ctx) })
	runParallel(networks, func(n *networkChecker) { n.checkAsDestination(ctx, networks) })
	host.checkHub(ctx, networks)
	host.checkPeers(ctx, networks)

	var report Report
	for _, n := range networks {
		for _, e := range n.endpoints {
			report.Checks = append(report.Checks, e.checks...)
		}
		report.Checks = append(report.Checks, n.checks...)
	}
	report.Checks = slices.Concat(report.Checks, host.checks)
	report.OK = report.Count(Fail) == 0
	return report
}

// runParallel calls work for all items concurrently, and waits for them.
func runParallel[T any](items []T, work func(T)) {
	var group sync.WaitGroup
	for _, item := range items {
		group.Go(func() { work(item) })
	}
	group.Wait()
}
