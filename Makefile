COMMIT   := $(shell git describe --always --dirty --abbrev=12 2>/dev/null)
LDFLAGS  := -X github.com/trestle/trestle/internal/cli.commit=$(COMMIT)
ARCHIVE   = trestle-$(or $(COMMIT),unknown)-$(shell go env GOOS)-$(shell go env GOARCH)
ALL_TAGS := browser,chaos,interop

# The race detector doubles the time, so `test` runs it only where goroutines meet, and `race` everywhere.
CONCURRENT := ./supervisor/... ./chains/rpc ./messages/bls ./actors/store/kv ./internal/p2p ./internal/ops ./internal/relay ./cmd/trestle

.PHONY: build demo test race lint bench mainnet chaos interop browser generate dist

build:
	go build -ldflags '$(LDFLAGS)' -o bin/ ./cmd/...

demo: build
	bin/trestle-devnet demo

# `lint` runs go vet.
test:
	go test -vet=off -p 4 ./...
	go test -vet=off -race -short $(CONCURRENT)

race:
	go test -race -timeout 1h ./...

lint:
	go vet -tags $(ALL_TAGS) ./...
	golangci-lint run --build-tags $(ALL_TAGS) ./...

bench: build
	bin/trestle-devnet bench $(ARGS)

# FORM=short takes about three minutes. The tests mostly wait, so all run at once.
FORM ?= long
mainnet:
	go test -count=1 -timeout 0 -parallel 8 -v ./e2e/mainnet -run 'Targets?$$' -form $(FORM) $(ARGS)

chaos:
	go test -tags chaos -count=1 -timeout 0 -v ./e2e/chaos $(ARGS)

interop:
	e2e/interop/run

browser:
	go test -tags browser -run Chromium ./e2e/monitoring

generate:
	chains/devnet/contracts/generate
	chains/evm/multicall/generate

# Without this flag blst needs a CPU with ADX. Other targets leave it out, since it recompiles every cgo package.
dist: export CGO_CFLAGS := $(shell go env CGO_CFLAGS) -D__BLST_PORTABLE__
dist:
	rm -rf dist
	go build -trimpath -ldflags '$(LDFLAGS)' -o dist/$(ARCHIVE)/ ./cmd/...
	cp -R README.md ARCHITECTURE.md CONTRIBUTING.md CHANGELOG.md LICENSE docs deploy dist/$(ARCHIVE)/
	tar -C dist -czf dist/$(ARCHIVE).tar.gz $(ARCHIVE)
	rm -r dist/$(ARCHIVE)
	cd dist && sha256sum $(ARCHIVE).tar.gz > SHA256SUMS
