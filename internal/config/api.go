package config

import (
	"net/url"
	"strings"
)

// The upper bounds of [api]. maxWebSockets leaves half of the listener's connections to HTTP clients.
const (
	maxRequestsPerSecond = 1_000_000
	maxWebSockets        = 512
)

// API is [api], the settings of the rpc listener.
type API struct {
	CORSOrigins       []string `toml:"cors_origins,omitempty"`
	RequestsPerSecond int      `toml:"requests_per_second,omitempty" default:"1000"`
	MaxWebSockets     int      `toml:"max_websockets,omitempty" default:"128"`
}

func (s *API) resolve(l *loader) API {
	api := API{RequestsPerSecond: s.RequestsPerSecond, MaxWebSockets: s.MaxWebSockets}
	if s.RequestsPerSecond < 1 || s.RequestsPerSecond > maxRequestsPerSecond {
		l.locate(&s.RequestsPerSecond).fail("must be from 1 to %d", maxRequestsPerSecond)
	}
	if s.MaxWebSockets < 0 || s.MaxWebSockets > maxWebSockets {
		l.locate(&s.MaxWebSockets).fail("must be from 0 to %d", maxWebSockets)
	}
	for i := range s.CORSOrigins {
		origin := strings.TrimSuffix(normalize(s.CORSOrigins[i]), "/")
		parsed, err := url.Parse(origin)
		if origin != "*" && (err != nil || parsed.Host == "" || origin != parsed.Scheme+"://"+parsed.Host) {
			l.locate(&s.CORSOrigins[i]).fail(`must be "*", or an origin with no path, such as "https://app.example"`)
		}
		api.CORSOrigins = append(api.CORSOrigins, origin)
	}
	return api
}
