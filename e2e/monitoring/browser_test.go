//go:build browser

package monitoring

import (
	"context"
	"flag"
	"fmt"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/cdproto/log"
	"github.com/chromedp/cdproto/network"
	"github.com/chromedp/cdproto/runtime"
	"github.com/chromedp/chromedp"

	"github.com/trestle/trestle/internal/testbed"
)

var screenshots = flag.String("screenshots", "", "write screenshots of the page into this `directory`")

// browserTab is the page in Chromium.
type browserTab struct {
	*testing.T
	ctx context.Context
}

// openPage loads url in Chromium. An exception, a Content Security Policy violation or a request to another origin
// fails the test.
func openPage(t *testing.T, url string) browserTab {
	options := []chromedp.ExecAllocatorOption{
		chromedp.ExecPath(findTool(t, "chromium", "chromium")), chromedp.UserDataDir(t.TempDir()),
		chromedp.Flag("host-resolver-rules", "MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"),
		chromedp.Flag("no-sandbox", os.Geteuid() == 0),
	}
	for name := range strings.FieldsSeq(`headless disable-gpu disable-quic no-first-run disable-background-networking
		disable-component-update disable-sync disable-dev-shm-usage hide-scrollbars`) {
		options = append(options, chromedp.Flag(name, true))
	}
	ctx, stop := chromedp.NewExecAllocator(context.Background(), options...)
	t.Cleanup(stop)
	ctx, _ = chromedp.NewContext(ctx, chromedp.WithListener(func(event any) {
		switch e := event.(type) {
		case *runtime.EventExceptionThrown:
			t.Errorf("exception: %+v", e.ExceptionDetails)
		case *log.EventEntryAdded:
			if e.Entry.Source == log.EntrySourceSecurity {
				t.Errorf("security violation: %s", e.Entry.Text)
			}
		case *network.EventRequestWillBeSent:
			if !strings.HasPrefix(e.Request.URL, url+"/") {
				t.Errorf("the page requested %s", e.Request.URL)
			}
		}
	}))
	t.Cleanup(func() { must(t, chromedp.Cancel(ctx)) })
	page := browserTab{t, ctx}
	page.run(chromedp.EmulateViewport(1280, 900), chromedp.Navigate(url))
	return page
}

func (tab browserTab) run(steps ...chromedp.Action[chromedp.Void]) {
	tab.Helper()
	must(tab.T, chromedp.Do(tab.ctx, steps...))
}

func (tab browserTab) waitUntil(condition string) {
	tab.Helper()
	must(tab.T, testbed.WaitUntil(tab.Context(), condition, func() error {
		text, err := chromedp.Run(tab.ctx,
			chromedp.Evaluate[string]("("+condition+`) ? "" : "the page says: " + document.body.innerText`))
		if text != "" {
			time.Sleep(100 * time.Millisecond)
			return fmt.Errorf("%s", text)
		}
		return err
	}))
}

func (tab browserTab) waitForText(selector, text string) {
	tab.Helper()
	tab.waitUntil(fmt.Sprintf("document.querySelector(%q)?.innerText.includes(%q)", selector, text))
}

func (tab browserTab) assertLayout(name, scheme string, width int64) {
	tab.Helper()
	media := emulation.SetEmulatedMediaParams{Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme",
		Value: scheme}}}
	_, err := chromedp.Call(tab.ctx, emulation.SetEmulatedMedia, media)
	must(tab.T, err)
	tab.run(chromedp.EmulateViewport(width, 900))
	tab.waitUntil(`[document.documentElement, ...document.querySelectorAll(".card")]
		.every((e) => e.scrollWidth <= e.clientWidth)`)
	tab.waitUntil(fmt.Sprintf(`getComputedStyle(document.body).backgroundColor.match(/\d+/)[0] < 128 === %t`,
		scheme == "dark"))
	if *screenshots != "" {
		screenshot, err := chromedp.Run(tab.ctx, chromedp.FullScreenshot(100))
		must(tab.T, err)
		must(tab.T, os.WriteFile(filepath.Join(*screenshots, name+".png"), screenshot, 0o644))
	}
}

// setValue sets the value of the control selector, as pasting or choosing does.
func (tab browserTab) setValue(selector, value string) {
	tab.Helper()
	_, err := chromedp.Run(tab.ctx, chromedp.Evaluate[bool](fmt.Sprintf(`{
		const control = document.querySelector(%q), value = %q;
		control.focus();
		if (control.select) control.select(), document.execCommand("insertText", false, value);
		else control.value = value;
		control.dispatchEvent(new Event("input", {bubbles: true}));
		control.dispatchEvent(new Event("change", {bubbles: true}));
	}`, selector, value)))
	must(tab.T, err)
}

func (tab browserTab) click(selector string) {
	tab.Helper()
	tab.run(chromedp.Click(chromedp.CSS(selector)))
}

func (tab browserTab) waitForCount(selector string, count int) {
	tab.Helper()
	tab.waitUntil(fmt.Sprintf("document.querySelectorAll(%q).length === %d", selector, count))
}
