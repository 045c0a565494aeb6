# This image has never been built or run. From the repository's root:
#
#   docker build -f deploy/Dockerfile --build-arg COMMIT="$(git rev-parse --short=12 HEAD)" -t trestle .
#   docker run --rm -it -v trestle:/data trestle init
#   docker run -d --name trestle --read-only --cap-drop ALL -v trestle:/data -p 1479:1479 trestle
#
# The rpc and ops listeners are on the container's loopback until trestle.toml says otherwise.

FROM golang:1.27-bookworm AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
ARG COMMIT=unknown
# blst needs cgo, so the image below has a C library. Without the macro it also needs a CPU with ADX.
ENV CGO_CFLAGS="-O2 -g -D__BLST_PORTABLE__"
RUN go build -trimpath -ldflags "-X github.com/trestle/trestle/internal/cli.commit=${COMMIT}" \
    -o /out/trestle ./cmd/trestle && mkdir /out/data

FROM gcr.io/distroless/base-debian12:nonroot
COPY --from=build /out/trestle /usr/local/bin/trestle
COPY --from=build --chown=65532:65532 /out/data /data
USER 65532:65532
ENV TRESTLE_DATA_DIR=/data
VOLUME /data
# p2p, rpc, ops
EXPOSE 1479 8645 9645
ENTRYPOINT ["trestle"]
CMD ["run"]
