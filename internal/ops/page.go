package ops

import (
	"embed"
	"net/http"
)

//go:embed page
var pageFiles embed.FS

// contentSecurityPolicy restricts the page to its own files and its own worker.
//
// SECURITY: the page displays untrusted text. With Trusted Types required and no policy allowed, the browser refuses to
// parse any string as markup.
const contentSecurityPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src " +
	"'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types " +
	"'none'"

func servePage(w http.ResponseWriter, r *http.Request) {
	w.Header().Set("Content-Security-Policy", contentSecurityPolicy)
	w.Header().Set("X-Content-Type-Options", "nosniff")
	w.Header().Set("Cache-Control", "no-cache")
	name := r.URL.Path
	if name == "/" {
		name = "page/index.html"
	}
	http.ServeFileFS(w, r, pageFiles, name)
}
