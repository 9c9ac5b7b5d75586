# docs/install.md tells how to run it.
FROM debian:12-slim AS build
RUN apt-get update && apt-get install -y --no-install-recommends ca-certificates make
COPY . /src
RUN make -C /src deb

FROM debian:12-slim
RUN --mount=from=build,source=/src/build,target=/built \
    apt-get update && \
    apt-get install -y --no-install-recommends ca-certificates /built/tarn_*.deb && \
    rm -rf /var/lib/apt/lists/*
ENV TARN_DATA=/var/lib/tarn TARN_KAFKA=0.0.0.0:9092 TARN_HTTP=0.0.0.0:8181
USER tarn
VOLUME /var/lib/tarn
EXPOSE 9092 8181
ENTRYPOINT ["tarn"]
CMD ["serve"]
