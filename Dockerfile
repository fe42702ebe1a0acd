FROM python:3.11-slim AS build
WORKDIR /source
COPY pyproject.toml README.md LICENSE ./
COPY client client
COPY common common
COPY services services
RUN python -m venv /opt/veilboost && /opt/veilboost/bin/pip install --no-cache-dir .

FROM python:3.11-slim
COPY --from=build /opt/veilboost /opt/veilboost
COPY examples/compose /opt/demo
# A new volume takes its owner from the directory that it is mounted on.
RUN chmod -R a+rX /opt/demo \
    && useradd --uid 10001 --user-group --no-create-home --home-dir /var/lib/veilboost veilboost \
    && install -d -o veilboost -g veilboost -m 700 /var/lib/veilboost /srv/cards /srv/results
ENV PATH=/opt/veilboost/bin:$PATH \
    VEILBOOST_HOME=/var/lib/veilboost/node \
    NUMBA_CACHE_DIR=/var/lib/veilboost/compiled
USER 10001:10001
WORKDIR /var/lib/veilboost
VOLUME /var/lib/veilboost
EXPOSE 7443
HEALTHCHECK --interval=10s --timeout=20s --start-period=120s CMD ["veilboost", "health"]
ENTRYPOINT ["veilboost"]
CMD ["serve"]
