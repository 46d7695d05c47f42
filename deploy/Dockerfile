# From the project's root: docker build -f deploy/Dockerfile -t toolcall-proxy .

FROM docker.io/library/rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN deploy/build-static /out

FROM scratch
COPY --from=build /out/ /
USER 65532:65532
ENV TOOLCALL_PROXY_LISTEN=0.0.0.0:11435
EXPOSE 11435
HEALTHCHECK --interval=30s --timeout=5s CMD ["/toolcall-proxy", "health"]
ENTRYPOINT ["/toolcall-proxy"]
