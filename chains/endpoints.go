package chains

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net/netip"
	"net/url"
	"regexp"
	"strings"

	"golang.org/x/net/http/httpguts"
	"golang.org/x/net/idna"
	"golang.org/x/net/publicsuffix"
)

// validateEndpoints checks that n has enough providers, and that they are independent as far as their URLs show.
func (p Policy) validateEndpoints(n Network) *PolicyError {
	if len(n.Endpoints) > MaxEndpoints {
		return newPolicyError("endpoint", "%s has %d endpoints; keep at most %d", n.Name, len(n.Endpoints),
			MaxEndpoints)
	}
	isHub := n.Name == p.Hub
	parsed := make([]parsedEndpoint, len(n.Endpoints))
	providers := map[string]bool{}
	for i, e := range n.Endpoints {
		var err *PolicyError
		parsed[i], err = parseEndpoint(e, isHub)
		if err != nil {
			err.Endpoint = i
			return err
		}
		providers[e.Provider] = true
	}
	for i, a := range parsed {
		for _, b := range parsed[i+1:] {
			if err := a.checkConflict(b); err != nil {
				err.Endpoint = i // own endpoints come first, and are the ones that the node operator can change
				return err
			}
		}
	}
	if !isHub && len(providers) < MinSpokeProviders {
		return newPolicyError("endpoint",
			"%s needs endpoints of %d different providers and has %d; add one with another operator name",
			n.Name, MinSpokeProviders, len(providers))
	}
	return nil
}

// parsedEndpoint is an endpoint with the comparable forms of its URL.
type parsedEndpoint struct {
	Endpoint
	canonicalURL string
	domain       string // the registrable domain or IP address; empty on loopback
}

// parseEndpoint validates e. isHub allows plain HTTP to any host.
func parseEndpoint(e Endpoint, isHub bool) (parsedEndpoint, *PolicyError) {
	switch {
	case !namePattern.MatchString(e.Provider):
		return parsedEndpoint{}, newPolicyError("operator", "names who runs the endpoint, and "+nameRule)
	case !namePattern.MatchString(e.Label):
		return parsedEndpoint{}, newPolicyError("label", nameRule)
	case e.Budget < 0 || math.IsNaN(e.Budget) || math.IsInf(e.Budget, 0):
		return parsedEndpoint{}, newPolicyError("budget", "must be a number of calls per second, or 0 for no limit")
	}
	if err := CheckURLText(e.URL); err != nil {
		return parsedEndpoint{}, newPolicyError("url", "%v", err)
	}
	for name, value := range e.Headers {
		if !httpguts.ValidHeaderFieldName(name) || !httpguts.ValidHeaderFieldValue(value.Reveal()) {
			return parsedEndpoint{}, newPolicyError("header_files",
				"a header needs a plain name, and a value of one line")
		}
	}
	u, err := url.Parse(e.URL.Reveal())
	if err != nil || u.Scheme != "https" && u.Scheme != "http" || u.Hostname() == "" ||
		strings.ContainsAny(e.URL.Reveal(), " #") {
		return parsedEndpoint{}, newPolicyError("url", "must be one https:// URL, with no space or #fragment")
	}
	host := strings.TrimSuffix(strings.ToLower(u.Hostname()), ".")
	port := cmp.Or(u.Port(), map[string]string{"http": "80", "https": "443"}[u.Scheme])
	parsed := parsedEndpoint{
		e, host + ":" + port + strings.TrimSuffix(u.Path, "/") + "?" + u.RawQuery, getRegistrableDomain(host),
	}
	switch {
	case u.Scheme == "https":
	case e.CACertificates != "":
		return parsedEndpoint{}, newPolicyError("ca_file", "has no effect on plain HTTP; use https://, or remove it")
	case parsed.domain == "" || isHub || e.IsHTTPAllowed:
	case e.IsOwn:
		return parsedEndpoint{}, newPolicyError("url", "must use https://, with ca_file for a private CA; "+
			"for your own node on a network that you trust, set allow_http = true")
	default:
		return parsedEndpoint{}, newPolicyError("url", "must use https://; a policy allows plain HTTP only on loopback")
	}
	return parsed, nil
}

var (
	// placeholderPattern matches ${NAME}, $(NAME), {NAME}, <NAME>, and $NAME as a whole host, segment or query value.
	placeholderPattern = regexp.MustCompile(`[{}<>]|\$\(|(^|[/=])\$[A-Z_][A-Z0-9_]*($|[/?&:])`)
	// urlListPattern matches a second URL after a separator, and a comma in the host.
	urlListPattern = regexp.MustCompile(`(?i)[,;|\s]["']?(https?|wss?)://|^[a-z]+://([^/?]*@)?[^/?@]*,[^/?@]*($|[/?])`)
)

// CheckURLText rejects a URL that is too long, holds a template's placeholder, or is a list of URLs.
//
// SECURITY: a list would send the second provider's credentials to the first. The error quotes no part of address.
func CheckURLText(address Secret) error {
	switch text := address.Reveal(); {
	case len(text) > MaxURLLength:
		return fmt.Errorf("is longer than the limit of %d bytes", MaxURLLength)
	case placeholderPattern.MatchString(text):
		return errors.New("holds a placeholder such as ${NAME}, which is not expanded; write the whole URL, " +
			"in a file if it is secret, and percent-encode a literal $, {, }, < or >")
	case urlListPattern.MatchString(text):
		return errors.New("holds more than one URL; put each in its own section")
	}
	return nil
}

// getRegistrableDomain returns the registrable domain or IP address of host, or "" for loopback.
func getRegistrableDomain(host string) string {
	if ip, err := netip.ParseAddr(host); err == nil {
		ip = ip.Unmap()
		if !ip.IsLoopback() {
			return ip.String()
		}
		return ""
	}
	if host == "localhost" {
		return ""
	}
	if ascii, err := idna.Lookup.ToASCII(host); err == nil {
		host = ascii
	}
	domain, _ := publicsuffix.EffectiveTLDPlusOne(host) // a host of one label has none
	return cmp.Or(domain, host)
}

// checkConflict returns an error if a and b share a label or a URL, or share a domain under different providers.
//
// SECURITY: one company must not count as two providers in the agreement rule.
func (a parsedEndpoint) checkConflict(b parsedEndpoint) *PolicyError {
	switch {
	case a.Label == b.Label:
		return newPolicyError("label", "two endpoints of one network are labelled %s; use distinct labels", a.Label)
	case a.canonicalURL == b.canonicalURL:
		return newPolicyError("url", "%s and %s have the same URL; remove one", a.Label, b.Label)
	case a.domain != "" && a.domain == b.domain && a.Provider != b.Provider:
		return newPolicyError("operator",
			"%s and %s are on one registrable domain, so they are one provider; set operator = %s on both",
			a.Label, b.Label, b.Provider)
	}
	return nil
}
