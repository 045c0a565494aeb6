package ops

import (
	"cmp"
	"fmt"
	"path"
	"slices"
	"strings"
	"time"

	"github.com/trestle/trestle/actors/health"
	"github.com/trestle/trestle/chains/agreement"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

const (
	// No handler blocks and every read has a timeout, so an actor that exceeds either duration is stuck.
	maxHandlerDuration = 5 * time.Second
	maxEffectDuration  = 2 * time.Minute
	// maxReadDuration replaces maxEffectDuration for a reader, whose background reads wait for the rate limit.
	maxReadDuration = messages.BackgroundReadTimeout + maxEffectDuration
	// maxFinalBlockAge is well above the half hour that an L2's finality can take.
	maxFinalBlockAge = time.Hour
	// maxUndeliveredAge is the age from which an undelivered transfer causes a warning.
	maxUndeliveredAge = 10 * time.Minute
	lowDiskBytes      = 1 << 30
	// maxListedFindings bounds each list of a Readiness.
	maxListedFindings = 20
)

// Readiness reports whether the worker makes progress now.
type Readiness struct {
	IsReady bool `json:"ready"`
	// Problems stop the transfers of a whole network from being attested. Warnings do not, or concern one route.
	//
	// SECURITY: anyone can register a route, so no state of a single route is a problem.
	Problems []string `json:"problems"`
	Warnings []string `json:"warnings"`
}

// readinessReport collects problems and warnings. Its methods ignore an empty message.
type readinessReport struct{ problems, warnings findingList }

func (r *readinessReport) addProblem(subject, message string) { r.problems.add(subject, message) }
func (r *readinessReport) addWarning(subject, message string) { r.warnings.add(subject, message) }

// describeStuck returns how actor is stuck, or "" if it is not.
func describeStuck(actor supervisor.Status) string {
	effectLimit := maxEffectDuration
	if _, isReader := actor.Summary.(messages.ReaderSummary); isReader {
		effectLimit = maxReadDuration
	}
	switch {
	case actor.CurrentHandlerTime > maxHandlerDuration:
		return "stuck in one message for " + actor.CurrentHandlerTime.Round(time.Second).String()
	case actor.OldestEffect > effectLimit:
		return "waiting on one effect for " + actor.OldestEffect.Round(time.Second).String()
	}
	return ""
}

func (r *readinessReport) checkActor(actor supervisor.Status) {
	r.addProblem(actor.Path, describeStuck(actor))
	switch {
	case actor.State != supervisor.StateRunning && actor.Kind == "reader":
		// The source actor reports whether the remaining readers are enough.
		r.addWarning(actor.Path, actor.State.String()+" after "+actor.LastReason)
	case actor.State != supervisor.StateRunning:
		r.addProblem(actor.Path, strings.TrimSuffix(actor.State.String()+" after "+actor.LastReason, " after "))
	}
	switch s := actor.Summary.(type) {
	case messages.DestinationSummary:
		if s.SetID == 0 {
			s.LastError = cmp.Or(s.LastError, "the validator set has not been read yet")
		}
		r.addProblem(s.Network+" as destination", s.LastError)
	case messages.RouteSummary:
		if s.Unattested > 0 {
			label := path.Base(getRouteGroupPath(actor))
			r.addWarning(formatRouteSubject(label, messages.NetworkOf(actor.Path)), s.LastError.String())
		}
	case messages.SenderSummary:
		if s.IsBalanceLow {
			s.LastError = cmp.Or(s.LastError, "the balance is low")
		}
		r.addWarning(fmt.Sprintf("%s account %s on %s", s.AccountRole, s.Account, s.Network), s.LastError)
	case messages.DeliverySummary:
		if s.Failing > 0 {
			message := formatCount(s.Failing, "transfer") + " cannot be delivered: " + s.LastError
			s.LastError = strings.TrimSuffix(message, ": ")
		}
		r.addWarning("delivery on "+s.Network, s.LastError)
	case messages.HealthSummary:
		r.addWarning("monitor files", s.LastError)
	}
}

func (r *readinessReport) checkNetwork(n Network, s Status) {
	source, sourceError := n.Source, n.LastError
	if source.PauseReason != "" {
		sourceError += ": " + source.PauseReason
	}
	if n.ProviderShortage != "" {
		sourceError = n.ProviderShortage + "; " + sourceError
	}
	r.addProblem(n.Name+" as source", sourceError)
	for key, lagging := range source.LaggingRoutes {
		r.addWarning(formatRouteSubject(key.String(), n.Name), lagging.LastError)
	}
	if sourceError == "" && (!source.IsCaughtUp || n.LaggingRouteCount > n.StoppedRouteCount) {
		r.addWarning(n.Name, "catching up")
	}
	if source.AreGapsStalled {
		r.addProblem(n.Name, source.DescribeGaps())
	} else {
		r.addWarning(n.Name, source.DescribeGaps())
	}
	if age := getFinalBlockAge(source, s.Now); !n.IsHub && age > maxFinalBlockAge {
		r.addProblem(n.Name,
			"the final block is "+formatMinutes(age)+" old: newer transfers wait for finality")
	}
	if n.TransferCounts.Journal > 0 {
		r.addWarning(n.Name, "the retry journal holds "+formatCount(n.TransferCounts.Journal, "operation"))
	}
	if age := getAge(n.TransferCounts.OldestUndelivered, s.Now); age > maxUndeliveredAge {
		r.addWarning(n.Name, "its oldest undelivered transfer has waited "+formatMinutes(age))
	}
	for _, endpoint := range n.Endpoints {
		if subject := "endpoint " + endpoint.Endpoint + " of " + n.Name; endpoint.LastError != "" {
			r.addWarning(subject, "failing: "+endpoint.DescribeHealth())
		} else {
			r.addWarning(subject, string(endpoint.Demotion))
		}
	}
	r.checkMembership(n, s)
	r.checkQuorum(n)
}

// checkMembership reports why this validator cannot sign for the destination n.
func (r *readinessReport) checkMembership(n Network, s Status) {
	subject := n.Name + " as destination"
	switch n.Membership {
	case health.MembershipWrongKey:
		r.addProblem(subject, "the validator set lists this validator with another BLS key than the one it has loaded")
	case health.MembershipUnstaked:
		r.addProblem(subject, "this validator has no active stake under its BLS key, so its votes do not count")
	case health.MembershipRemoved:
		r.addProblem(subject, "this validator is no longer in the validator set")
	case health.MembershipNone:
		const message = "this validator is not in the validator set"
		// A validator may choose to serve only some destinations.
		if slices.ContainsFunc(s.Networks, func(other Network) bool { return other.Membership != n.Membership }) {
			r.addWarning(subject, message)
		} else {
			r.addProblem(subject, message)
		}
	case health.MembershipActive, health.MembershipUnknown:
	}
}

// isQuorumLost reports whether transfers to n wait, and too many members of its set are absent to attest them.
func (n Network) isQuorumLost() bool { return n.QuorumMargin < 0 && n.InboundUnattested > 0 }

func (r *readinessReport) checkQuorum(n Network) {
	subject := n.Name + " as destination"
	counts := fmt.Sprintf("%d of %d members vote, and %d are needed",
		len(n.Members)-n.AbsentCount, len(n.Members), n.Threshold)
	switch {
	case n.isQuorumLost():
		r.addProblem(subject, "no quorum can form: "+counts)
	case n.QuorumMargin < 0:
		r.addWarning(subject, "no quorum can form: "+counts)
	case n.QuorumMargin == 0 && n.AbsentCount > 0:
		r.addWarning(subject, "one more absence loses the quorum: "+counts)
	}
}

// describeProviderShortage describes which provider the transfers from n wait for. It returns "" if the providers whose
// endpoints work satisfy rule.
func describeProviderShortage(rule agreement.Rule, n Network) string {
	var workingProviders []string
	for _, endpoint := range n.Endpoints {
		if endpoint.LastError == "" && !rule.IsSuperseded(endpoint.Endpoint) &&
			!slices.Contains(workingProviders, endpoint.Provider) {
			workingProviders = append(workingProviders, endpoint.Provider)
		}
	}
	var missingText string
	switch missingCount := rule.Threshold() - len(workingProviders); {
	case rule.IsSatisfiedBy(workingProviders):
		return ""
	case missingCount <= 0:
		missingText = "a provider: " + rule.DescribeMissing(workingProviders)
	case len(workingProviders) == 0:
		missingText = formatCount(missingCount, "working provider")
	case rule.Threshold() == 2:
		missingText = "a second provider"
	default:
		missingText = formatCount(missingCount, "more provider")
	}
	return "Transfers from " + n.Name + " wait for " + missingText
}

func formatRouteSubject(label, source string) string { return "route " + label + " from " + source }

func formatCount(count int, noun string) string {
	if count != 1 {
		noun += "s"
	}
	return fmt.Sprintf("%d %s", count, noun)
}

// formatMinutes formats duration, which is at least a minute, as in "1h5m".
func formatMinutes(duration time.Duration) string {
	return strings.TrimSuffix(duration.Round(time.Minute).String(), "0s")
}

// getAge returns the time from since to now, or 0 if since is zero or later.
func getAge(since, now time.Time) time.Duration {
	if since.IsZero() {
		return 0
	}
	return max(now.Sub(since), 0)
}

func getFinalBlockAge(source messages.SourceSummary, now time.Time) time.Duration {
	if source.Final.Time == 0 {
		return 0
	}
	return now.Sub(time.Unix(int64(source.Final.Time), 0))
}

// checkWorker adds the findings of s to those of the actors, and returns the result.
func (r *readinessReport) checkWorker(s Status) Readiness {
	for _, network := range s.Networks {
		r.checkNetwork(network, s)
	}
	for _, member := range s.Committee {
		if member.IsSilent {
			r.addWarning("member "+member.Address.Hex(), "it has stopped voting")
		}
	}
	if s.LastReload.HasFailed {
		r.addWarning("reload", "the previous configuration is still in effect: "+s.LastReload.Error)
	} else if keys := s.LastReload.RestartKeys; len(keys) > 0 {
		r.addWarning("reload", "changes to "+strings.Join(keys, ", ")+" take effect only after a restart")
	}
	r.addProblem("hub", s.Hub.LastError)
	r.addProblem("store", s.Store.LastError)
	if s.isKeyUsedElsewhere {
		r.addProblem("key", "it signed a vote that this worker never recorded, so it is running elsewhere")
	}
	if s.Store.FreeBytes < lowDiskBytes {
		r.addWarning("store", fmt.Sprintf("only %d MiB of disk are free", s.Store.FreeBytes>>20))
	}
	if len(s.Peers) == 0 && slices.ContainsFunc(s.Networks, func(n Network) bool { return n.Threshold > 1 }) {
		r.addWarning("gossip", "no peer is connected, so no quorum can form here")
	}
	return Readiness{
		IsReady: r.problems.totalCount == 0, Problems: r.problems.formatLines(), Warnings: r.warnings.formatLines(),
	}
}

// findingList keeps the maxListedFindings findings with the shortest subjects, which are those that concern the whole
// worker or a whole network.
type findingList struct {
	entries    []finding
	totalCount int
}

// finding is one problem or warning.
type finding struct{ subject, message string }

func (a finding) compare(b finding) int {
	return cmp.Or(cmp.Compare(len(a.subject), len(b.subject)), strings.Compare(a.subject, b.subject),
		strings.Compare(a.message, b.message))
}

func (l *findingList) add(subject, message string) {
	if message == "" {
		return
	}
	l.totalCount++
	if i, _ := slices.BinarySearchFunc(l.entries, finding{subject, message}, finding.compare); i < maxListedFindings {
		l.entries = slices.Insert(l.entries[:min(len(l.entries), maxListedFindings-1)], i, finding{subject, message})
	}
}

func (l *findingList) formatLines() []string {
	lines := []string{}
	for _, f := range l.entries {
		lines = append(lines, f.subject+": "+f.message)
	}
	if omittedCount := l.totalCount - len(l.entries); omittedCount > 0 {
		lines = append(lines, fmt.Sprintf("and %d more", omittedCount))
	}
	return lines
}
