package config

import (
	"strings"
	"time"

	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/messages/xita"
)

// CommitteeSection is [committee].
type CommitteeSection struct {
	MaxGasPriceGwei float64  `toml:"max_gas_price_gwei,omitempty" default:"1000"`
	AllowedKeys     []string `toml:"admit,omitempty"`
}

// Committee is the resolved [committee]: the settings of membership and fee changes.
type Committee struct {
	MaxGasPrice xita.Wei
	// AllowedKeys lists the keys that this validator votes to add to a committee without staking.
	AllowedKeys []xita.PublicKey
}

func (s *CommitteeSection) resolve(l *loader) Committee {
	committee := Committee{
		MaxGasPrice: l.parseWei(&s.MaxGasPriceGwei, gweiDecimals),
		AllowedKeys: make([]xita.PublicKey, len(s.AllowedKeys)),
	}
	if committee.MaxGasPrice == (xita.Wei{}) {
		l.locate(&s.MaxGasPriceGwei).fail("would allow no transaction; raise it")
	}
	for i, text := range s.AllowedKeys {
		if committee.AllowedKeys[i].UnmarshalText([]byte(strings.TrimSpace(text))) != nil {
			l.locate(&s.AllowedKeys[i]).fail("must be a BLS public key of 96 hex digits, as `trestle init` prints it")
		}
	}
	return committee
}

// DeliverySection is [delivery].
type DeliverySection struct {
	KeyFile         string  `toml:"key_file"`
	GasCap          uint64  `toml:"gas_cap,omitempty" default:"3000000"`
	MaxGasPriceGwei float64 `toml:"max_gas_price_gwei,omitempty" default:"500"`
	LowBalance      float64 `toml:"low_balance,omitempty" default:"0.01"`
	DelayPerRank    string  `toml:"turn,omitempty" default:"30s"`
	Rank            *uint8  `toml:"rank,omitempty"`
}

// Delivery is the resolved [delivery]: the settings of automatic delivery.
type Delivery struct {
	KeyFile     string
	GasCap      uint64
	MaxGasPrice xita.Wei
	// LowBalance is the balance below which the worker warns.
	LowBalance xita.Wei
	// DelayPerRank is the time that each worker has to deliver a message before the next one tries.
	DelayPerRank time.Duration
	// Rank is the number of DelayPerRank periods to wait before each delivery. If it is nil, the order rotates among
	// the members.
	Rank *uint8
}

func (s *DeliverySection) resolve(l *loader, validatorKeys keys.Paths) *Delivery {
	delivery := &Delivery{
		KeyFile:      l.parsePath(&s.KeyFile),
		GasCap:       s.GasCap,
		MaxGasPrice:  l.parseWei(&s.MaxGasPriceGwei, gweiDecimals),
		LowBalance:   l.parseWei(&s.LowBalance, coinDecimals),
		DelayPerRank: l.parseDuration(&s.DelayPerRank),
		Rank:         s.Rank,
	}
	switch {
	case delivery.KeyFile == "":
		l.locate(&s.KeyFile).fail("is missing; name the key that pays for deliveries, or remove [delivery]")
	case delivery.KeyFile == validatorKeys.Validator || delivery.KeyFile == validatorKeys.BLS:
		l.locate(&s.KeyFile).fail("is one of the validator's keys; use a separate key for delivery")
	case delivery.MaxGasPrice == xita.Wei{}:
		l.locate(&s.MaxGasPriceGwei).fail("would allow no delivery; raise it, or remove [delivery]")
	case delivery.GasCap == 0:
		l.locate(&s.GasCap).fail("would allow no delivery; raise it, or remove [delivery]")
	}
	return delivery
}
