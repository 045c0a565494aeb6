package provider

import (
	"bytes"
	"context"
	"encoding/json"
)

const controlNamespace = "devnet"

// controlAPI serves the devnet_* methods. They are not counted, and faults do not apply to them.
type controlAPI struct{ provider *Provider }

// SetFaults rejects an unknown field, since a test with a misspelt fault would pass without testing anything.
func (c controlAPI) SetFaults(text json.RawMessage) (Faults, error) {
	var faults Faults
	decoder := json.NewDecoder(bytes.NewReader(text))
	decoder.DisallowUnknownFields()
	if err := decoder.Decode(&faults); err != nil {
		return Faults{}, err
	}
	c.provider.Set(faults)
	return faults, nil
}

func (c controlAPI) Forge(ctx context.Context, request ForgeRequest) (ForgedTransfer, error) {
	return c.provider.Forge(ctx, request)
}

func (c controlAPI) Heal() { c.provider.ResetFaults() }

func (c controlAPI) Calls(client *string) Calls {
	if client == nil {
		return c.provider.Calls()
	}
	return c.provider.Calls(*client)
}

func (c controlAPI) Counters(client *string) Counters {
	if client == nil {
		return c.provider.Counters()
	}
	return c.provider.Counters(*client)
}

func (c controlAPI) ResetCalls() { c.provider.ResetCalls() }
