package doctor

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/ethereum/go-ethereum/common"
	"github.com/ethereum/go-ethereum/crypto"
	"golang.org/x/sys/unix"

	"github.com/trestle/trestle/actors/hub"
	"github.com/trestle/trestle/chains"
	"github.com/trestle/trestle/internal/config"
	"github.com/trestle/trestle/internal/keys"
	"github.com/trestle/trestle/internal/p2p"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/messages/xita"
)

const (
	// Less free space than lowDiskBytes is a warning. Less than minDiskBytes is a failure: a vote that cannot be stored
	// is not sent.
	lowDiskBytes = 1 << 30
	minDiskBytes = 16 << 20

	peerTimeout = 5 * time.Second
)

// hostChecker checks the worker's keys, disk, clock and peers.
type hostChecker struct {
	checkList
	config   config.Config
	progress Progress
	// self is zero for an observer, and if the keys cannot be read.
	self            messages.Member
	deliveryAccount common.Address
}

func (h *hostChecker) checkKeys() {
	if h.config.Observer {
		h.addOK("keys", "none needed: an observer never signs")
	} else if set, err := keys.Load(h.config.Keys); err != nil {
		h.add(Fail, "keys", err.Error(), "Fix it, or set observer = true. Membership was not checked.")
	} else {
		h.self = messages.Member{Address: set.Address(), Key: set.BLS.PublicKey()}
		h.addOK("keys", "validator %s", h.self.Address)
	}
	if h.config.Delivery == nil {
		return
	}
	if key, err := keys.ReadAccount(h.config.Delivery.KeyFile, h.config.Keys.Passphrase); err != nil {
		h.add(Fail, "delivery key", err.Error(), "Fix it, or remove [delivery]. The worker does not start without it.")
	} else {
		h.deliveryAccount = crypto.PubkeyToAddress(key.PublicKey)
	}
}

func (h *hostChecker) checkDisk() {
	if h.progress.StoreError != "" {
		h.add(Fail, "store", h.progress.StoreError, "Keep the data directory as it is, and see the runbook.")
	}
	dir := h.config.DataDir
	var disk unix.Statfs_t
	err := unix.Statfs(dir, &disk)
	for ; errors.Is(err, fs.ErrNotExist); err = unix.Statfs(dir, &disk) {
		dir = filepath.Dir(dir) // The worker will create it.
	}
	freeBytes := disk.Bavail * uint64(disk.Bsize)
	detail := fmt.Sprintf("%d MiB free in %s", freeBytes>>20, dir)
	switch err := cmp.Or(err, unix.Access(dir, unix.W_OK)); {
	case err != nil:
		h.add(Fail, "disk", fmt.Sprintf("cannot write in %s: %v", dir, err),
			"Run as the directory's owner, or change data_dir.")
	case freeBytes < minDiskBytes:
		h.add(Fail, "disk", detail, "Free some space: a vote that cannot be stored is not sent.")
	case freeBytes < lowDiskBytes:
		h.add(Warn, "disk", detail, "Free some space: signing stops when the disk is full.")
	default:
		h.addOK("disk", "%s", detail)
	}
}

// checkHub reads the hub's node, and checks its sync state, the local clock and the members' stakes.
func (h *hostChecker) checkHub(ctx context.Context, networks []*networkChecker) {
	hubNetwork := networks[slices.IndexFunc(networks, func(n *networkChecker) bool {
		return n.Name == h.config.Policy.Hub
	})]
	if hubNetwork.selected == nil && hubNetwork.hasUnsyncedEndpoint() {
		hubNetwork.add(Fail, "sync", "the node has not synced yet, so the clock and eligibility were not checked",
			unsyncedAdvice)
		return
	}
	if hubNetwork.selected == nil {
		h.add(Warn, "clock", "not checked, nor is eligibility: the hub's node cannot be read",
			"Fix the endpoint of "+hubNetwork.Name+".")
		return
	}
	var members []common.Address
	for _, n := range networks {
		for _, member := range n.set.Members {
			members = append(members, member.Address)
		}
	}
	slices.SortFunc(members, common.Address.Cmp)
	node, err := hubNetwork.selected[0].reader.FetchNodeState(ctx, slices.Compact(members))
	switch {
	case err != nil:
		hubNetwork.add(Fail, "sync", err.Error(), "Check the hub's node, and staking in the policy.")
		return
	case node.Syncing:
		hubNetwork.add(Fail, "sync", "the node is syncing",
			"Wait for it, and check again. Nothing is signed meanwhile.")
	default:
		hubNetwork.addOK("sync", "the node is at block %d", node.Head.Number)
	}
	h.checkClock(hubNetwork.Network, time.Since(time.Unix(int64(node.Head.Time), 0)).Round(time.Second))
	for _, n := range networks {
		if h.config.Policy.Staking != (common.Address{}) && n.set.ID != 0 {
			n.checkEligibility(node.Staked)
		}
	}
}

func (h *hostChecker) checkClock(hubNetwork chains.Network, headAge time.Duration) {
	switch maxLead, maxAge := hub.HeadWindow(hubNetwork); {
	case headAge < -maxLead:
		h.add(Fail, "clock", fmt.Sprintf("%s behind the hub's newest block", -headAge),
			"Set this machine's clock by NTP.")
	case headAge > maxAge:
		h.add(Fail, "clock", fmt.Sprintf("the hub's newest block is %s old, and the limit is %s", headAge, maxAge),
			"Check that the hub's node follows the chain, and set this machine's clock by NTP.")
	default:
		h.addOK("clock", "within %s of the hub's newest block", max(headAge.Abs(), time.Second))
	}
}

func (n *networkChecker) checkEligibility(staked map[common.Address]xita.PublicKey) {
	eligible := slices.DeleteFunc(slices.Clone(n.set.Members), func(m messages.Member) bool {
		return staked[m.Address] != m.Key
	})
	detail := fmt.Sprintf("%d of %d members are staked", len(eligible), len(n.set.Members))
	switch self := n.host.self; {
	case slices.Contains(n.set.Members, self) && !slices.Contains(eligible, self):
		n.add(Fail, "eligibility", "this validator is not active with this BLS key in the hub's staking contract",
			"Restore its stake. Until then it signs nothing.")
	case len(eligible) < xita.Threshold(len(n.set.Members)):
		n.add(Fail, "eligibility", detail+", too few for a quorum",
			"Tell the committee: the others must restore their stakes.")
	default:
		n.addOK("eligibility", "%s", detail)
	}
}

// checkPeers reports at most warnings: a worker without peers still signs, and may receive inbound connections.
func (h *hostChecker) checkPeers(ctx context.Context, networks []*networkChecker) {
	type probe struct {
		address string
		err     error
	}
	var probes []*probe
	for _, address := range slices.Concat(h.config.P2P.Peers, h.config.P2P.Bootnodes) {
		probes = append(probes, &probe{address: address})
	}
	ctx, cancel := context.WithTimeout(ctx, peerTimeout)
	defer cancel()
	hubNetwork, _ := h.config.Policy.Network(h.config.Policy.Hub) // A valid policy contains its hub.
	runParallel(probes, func(p *probe) { p.err = p2p.Probe(ctx, p.address, hubNetwork.ChainID) })
	reachableCount := 0
	for _, p := range probes {
		if p.err == nil {
			reachableCount++
			continue
		}
		h.add(Warn, "peer", p.address+": "+strings.Join(strings.Fields(p.err.Error()), " "),
			"Check its address and peer ID, and the firewalls on both sides.")
	}
	detail := fmt.Sprintf("%d of %d configured can be reached", reachableCount, len(probes))
	if h.progress.IsRunning {
		detail += fmt.Sprintf(", and the worker has %d", h.progress.PeerCount)
	}
	isIsolated := h.progress.PeerCount == 0 && (h.progress.IsRunning || reachableCount == 0)
	if isIsolated && slices.ContainsFunc(networks, func(n *networkChecker) bool { return len(n.set.Members) > 1 }) {
		h.add(Warn, "peers", detail, "List another validator in p2p.peers. Without a peer no vote leaves this worker.")
		return
	}
	h.addOK("peers", "%s", detail)
}
