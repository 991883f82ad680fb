# From the top of the checkout: docker build -f deploy/Dockerfile -t gridtide .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
# ssh refuses to run for a user without an entry in /etc/passwd.
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates openssh-client \
    && rm -rf /var/lib/apt/lists/* \
    && useradd --uid 10001 --user-group --create-home gridtide
COPY --from=build /source/target/release/gridtide /usr/bin/gridtide
COPY deploy/user-data /usr/share/gridtide/user-data
USER 10001:10001
ENTRYPOINT ["gridtide"]
CMD ["--help"]
