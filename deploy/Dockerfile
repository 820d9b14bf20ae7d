# From the repository's root: docker build --file deploy/Dockerfile --tag maculink .
FROM python:3.11-slim-bookworm AS build
COPY . /source
RUN python -m venv /opt/maculink \
 && /opt/maculink/bin/pip install --no-cache-dir --constraint /source/constraints.txt \
    "/source[postgresql]"

FROM python:3.11-slim-bookworm
# The fonts draw patients' names in scripts other than Western ones.
RUN apt-get update \
 && apt-get install --yes --no-install-recommends fonts-noto-core fonts-wqy-microhei \
 && rm -rf /var/lib/apt/lists/* \
 && useradd --uid 10001 --user-group --home-dir /tmp --shell /usr/sbin/nologin maculink \
 && install --directory --owner maculink --group maculink --mode 700 \
    /var/lib/maculink /var/lib/maculink/models
COPY --from=build /opt/maculink /opt/maculink
ENV PATH=/opt/maculink/bin:$PATH HOME=/tmp MACULINK_DATA_DIR=/var/lib/maculink
USER 10001:10001
EXPOSE 2575 8080 11112 50051
ENTRYPOINT ["maculink"]
CMD ["serve"]
