package evm

// ExpireChainCheck backdates the last check of the chain ID by ChainCheckInterval.
func (r *Reader) ExpireChainCheck() {
	r.chainCheckedAt.Store(new(r.chainCheckedAt.Load().Add(-ChainCheckInterval)))
}
