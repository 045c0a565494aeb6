package ops

import "time"

// ReloadResult is the outcome of one reload of the configuration. The zero value means that there has been none.
type ReloadResult struct {
	Time time.Time `json:"time"`
	// HasFailed is set if the previous configuration stayed in effect. Error then has the cause, and holds no secret.
	HasFailed bool   `json:"failed"`
	Error     string `json:"error,omitempty"`
	// RestartKeys are the keys whose values differ from those in effect, and that only a restart applies.
	RestartKeys []string `json:"restartKeys"`
}

func (v View) getLastReload() ReloadResult {
	if v.LastReload == nil {
		return ReloadResult{}
	}
	return v.LastReload()
}
