//go:build browser

package monitoring

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"strings"
	"sync"
	"testing"

	"github.com/chromedp/chromedp"
	"github.com/ethereum/go-ethereum/common"

	"github.com/trestle/trestle/chains/devnet"
	"github.com/trestle/trestle/chains/devnet/provider"
	"github.com/trestle/trestle/internal/explain"
	"github.com/trestle/trestle/internal/testbed"
	"github.com/trestle/trestle/messages"
	"github.com/trestle/trestle/supervisor"
)

// pageFixture is a committee of four, with the page of its first validator open in Chromium.
type pageFixture struct {
	browserTab
	env  *testbed.Environment
	node *testbed.Node
	url  string
	// suspension blocks every request of the page while it is locked, as a worker under SIGSTOP does.
	suspension *sync.RWMutex
}

func TestPageInChromium(t *testing.T) {
	env := newEnvironment(t, 4, testbed.Options{})
	must(t, env.StartAll(t.Context()))
	f := pageFixture{env: env, node: env.Validators[0], suspension: &sync.RWMutex{}}
	target, err := url.Parse(f.node.OpsURL)
	must(t, err)
	proxy := httputil.NewSingleHostReverseProxy(target)
	proxy.ErrorHandler = func(http.ResponseWriter, *http.Request, error) { panic(http.ErrAbortHandler) }
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		f.suspension.RLock()
		defer f.suspension.RUnlock()
		proxy.ServeHTTP(w, r)
	}))
	t.Cleanup(server.Close)
	f.url, f.browserTab = server.URL, openPage(t, server.URL)
	f.waitForText("#state", "Ready")
	f.waitForText("#transfers", "No transfer")
	f.waitForText("#networks", "3 of 4")

	// Each step continues from the state that the previous one left.
	for _, step := range []struct {
		name string
		run  func(pageFixture)
	}{
		{"transfer list", pageFixture.testTransferList},
		{"transfer view", pageFixture.testTransferView},
		{"actor tree", pageFixture.testActorTree},
		{"layout", pageFixture.testLayout},
		{"lost quorum", pageFixture.testLostQuorum},
		{"unreachable providers", pageFixture.testUnreachableProviders},
		{"stale data", pageFixture.testStaleData},
		{"pause and restart", pageFixture.testPauseAndRestart},
	} {
		if !t.Run(step.name, func(t *testing.T) { f.T = t; step.run(f) }) {
			return
		}
	}
}

func formatRowSelector(sent devnet.SentTransfer) string {
	return `#transfers [data-id="` + sent.MessageID.Hex() + `"]`
}

func (f pageFixture) deliver(sent devnet.SentTransfer) {
	attestation, err := f.node.WaitForAttestation(f.Context(), sent, 0)
	must(f.T, err)
	_, err = f.env.Net.Deliver(f.Context(), attestation, sent.Message)
	must(f.T, err)
}

func (f pageFixture) testTransferList() {
	net, recipient := f.env.Net, common.Address{0xbb}
	_, err := net.ERC20.ToHub.SendMany(f.Context(), recipient, devnet.EtherToWei(1250), 9)
	must(f.T, err)
	f.waitForText("#transfers", "1,250 ")
	for _, route := range net.Routes() {
		f.deliver(sendAndAttest(f.T, f.node, route))
	}
	f.waitForCount(`#transfers .pill[data-stage="delivered"]`, 4)
	f.waitForCount("#transfers li", 10)
	f.click("#next-page")
	f.waitForCount("#transfers li", 3)
	f.click("#previous-page")
	f.waitForCount("#transfers li", 10)
	f.waitForText("#activity figure", "13")
	f.waitForText("#activity figure + figure figcaption", "median")

	f.setValue("#search", "Beta")
	f.waitForCount("#transfers li", 2)
	f.setValue("#search", recipient.Hex())
	f.waitForCount("#transfers li", 9)
	f.setValue("#search", "nonsense")
	f.waitForText("#transfers", `invalid search "nonsense"`)
	f.setValue("#search", "Alpha")
	f.setValue("#stage", "delivered")
	f.waitForCount("#transfers li", 2)
	f.run(chromedp.Reload())
	f.waitForCount("#transfers li", 2)
	f.run(chromedp.Navigate(f.url))
	f.waitForCount("#transfers li", 10)
}

func (f pageFixture) testTransferView() {
	route := f.env.Net.ERC20.ToHub
	focused := sendAndAttest(f.T, f.node, route)
	f.run(chromedp.Focus(chromedp.CSS(formatRowSelector(focused))))
	arrived := sendAndAttest(f.T, f.node, route)
	f.waitForText(formatRowSelector(arrived)+" .pill", "attested")
	f.run(chromedp.KeyEvent("\r"))
	f.waitForText("#explanation", focused.MessageID.Hex())
	sharedURL := f.url + "/?transfer=" + focused.MessageID.Hex()
	f.waitUntil(fmt.Sprintf("location.href === %q", sharedURL))

	f.run(chromedp.Navigate(sharedURL))
	f.waitForText("#explanation .pill", "attested")
	f.waitForText("#explanation", "Chains last read")
	f.deliver(focused)
	f.waitForText("#explanation .pill", "delivered")
	f.waitForCount("#explanation .reached", 5)

	f.setValue("#id", "nonsense")
	f.run(chromedp.KeyEvent("\r"))
	f.waitForText("#explanation", "64 hex digits")
	f.setValue("#id", "https://explorer.example/"+strings.Repeat("path/", 60)+"tx/"+arrived.TxHash.Hex()+"#logs")
	f.run(chromedp.KeyEvent("\r"))
	f.waitForText("#explanation", arrived.MessageID.Hex())
}

func (f pageFixture) testActorTree() {
	const branch = `[data-path="worker/network/alpha"]`
	f.run(chromedp.Focus(chromedp.CSS(branch)), chromedp.KeyEvent("\r"))
	f.waitForText("#actors", "cursor")
	f.waitUntil(`document.activeElement.matches('` + branch + `[aria-expanded="true"]')`)
	f.run(chromedp.KeyEvent("\r"))
	f.setValue("#filter", "Alpha/reader")
	f.waitForCount("#actors tbody tr", 3)
	f.setValue("#filter", "")
	f.waitForText("#actors", "scheduler")
}

func (f pageFixture) testLayout() {
	f.assertLayout("dark", "dark", 1280)
	f.assertLayout("phone", "light", 360)
	f.waitUntil(`[...document.querySelectorAll("a, button, input, select")].map((e) => e.getBoundingClientRect())
		.every((box) => box.height >= 44 && box.width >= 44)`)
	f.assertLayout("tablet", "light", 768)
	f.assertLayout("light", "light", 1280)

	stages := strings.Trim(fmt.Sprint(explain.Stages), "[]")
	f.waitUntil(fmt.Sprintf(`((stages) => new Set(stages.map((stage) => {
		const pill = document.body.appendChild(document.createElement("span"));
		pill.className = "pill";
		pill.dataset.stage = stage;
		const { color } = getComputedStyle(pill);
		pill.remove();
		return color.startsWith("oklch") && [...document.getElementById("stage").options].some((o) => o.value === stage)
			&& color;
	}).filter(Boolean)).size === stages.length)(%q.split(" "))`, stages))
}

func (f pageFixture) testLostQuorum() {
	net, stopped := f.env.Net, f.env.Validators[2:]
	attested := sendAndAttest(f.T, f.node, net.ERC20.ToHub)
	for _, node := range stopped {
		must(f.T, node.Stop())
	}
	waiting, err := net.ERC20.ToHub.Send(f.Context(), common.Address{0xaa}, devnet.EtherToWei(1))
	must(f.T, err)
	f.waitForText("#findings", "no quorum can form")
	f.waitForText("#state", "Not ready")
	for _, node := range stopped {
		f.waitForText("#findings", node.Address.Hex())
	}
	f.waitForCount("#committee .dot.bad", 2)
	f.waitForText(formatRowSelector(waiting)+" .pill", "partial-quorum")

	must(f.T, net.RotateSet(f.Context(), net.Hub))
	f.waitForText(formatRowSelector(attested)+" .pill", "stale")
	f.waitForCount(formatRowSelector(attested)+` .reached[data-stage="attested"]`, 0)
	f.click(formatRowSelector(attested))
	f.waitForText("#explanation", "Chains last read")
	f.waitForText("#explanation .pill", "stale")
	f.assertLayout("lost-quorum", "light", 1280)

	for _, node := range stopped {
		must(f.T, node.Start(f.Context()))
	}
	f.waitForText(formatRowSelector(waiting)+" .pill", "attested")
	f.waitForText("#explanation .pill", "attested")
	f.waitForText("#state", "Ready")
	f.waitForCount("#findings li", 0)
}

func (f pageFixture) testUnreachableProviders() {
	dead := f.env.Net.Alpha.Providers[:2]
	for _, p := range dead {
		p.Set(provider.Faults{Dead: true})
	}
	f.waitForText("#findings", "Transfers from alpha wait for a second provider")
	f.waitForText("#totals", "more may wait on alpha")
	f.waitUntil(`/Lag\s+unknown/.test(document.querySelector("#networks").innerText)`)
	f.waitUntil(`!/kind=|causes=|none waiting/.test(document.body.innerText)`)
	f.assertLayout("dead-providers", "light", 360)
	f.assertLayout("dead-providers-wide", "light", 1280)
	for _, p := range dead {
		p.ResetFaults()
	}
	f.waitForText("#state", "Ready")
}

func (f pageFixture) testStaleData() {
	f.click("#freeze")
	f.waitForText("#state", "Frozen")
	f.waitForText("#freshness", "The page is frozen. This data is from")
	f.click("#freeze")
	f.waitForText("#state", "Ready")
	func() {
		f.suspension.Lock()
		defer f.suspension.Unlock()
		f.waitForText("#state", "No answer")
		f.waitForText("#freshness", "The worker does not answer. This data is from")
	}()
	f.waitForText("#state", "Ready")
	f.waitForCount("#freshness:empty", 1)
}

func (f pageFixture) testPauseAndRestart() {
	const markup = "<b id=bold>maintenance</b>"
	f.waitForText("#totals", "none waiting")
	_, err := supervisor.Call(f.Context(), f.node.Daemon.Worker.System(), messages.SourcePath("alpha"),
		messages.Pause{Reason: markup})
	must(f.T, err)
	must(f.T, f.node.Stop())
	f.waitForText("#state", "No answer")
	f.setValue("#id", common.Hash{1}.Hex())
	f.run(chromedp.KeyEvent("\r"))
	f.waitForText("#explanation", "The worker cannot be reached")

	must(f.T, f.node.Start(f.Context()))
	f.waitForText("#explanation .pill", "unknown")
	f.run(chromedp.Navigate(f.url))
	f.waitForText("#findings", markup)
	f.waitForCount("#bold", 0)
	f.waitUntil(`/Undelivered\s+12\s.*Unattested\s+0\s/s.test(document.querySelector("#totals").innerText)`)
	f.waitForCount("#transfers li", 10)
	f.waitForText("#transfers .pill", "attested")
}
