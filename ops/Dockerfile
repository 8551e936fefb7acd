# pymetis has no wheel for Linux on ARM, so pip compiles it there. The compiler stays out of the final image.
FROM python:3.11.13-bookworm AS build

ENV PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
COPY pyproject.toml constraints.txt README.md /src/
COPY ranwatch /src/ranwatch
RUN python -m venv /opt/ranwatch && /opt/ranwatch/bin/pip install --constraint /src/constraints.txt /src

FROM python:3.11.13-slim-bookworm

ENV PYTHONUNBUFFERED=1 PATH=/opt/ranwatch/bin:$PATH
COPY --from=build /opt/ranwatch /opt/ranwatch
RUN useradd --create-home --uid 10001 ranwatch

WORKDIR /home/ranwatch
USER 10001
# Compiles the monitors for this processor. On another kind, each new container does so as it starts.
RUN python -m ranwatch.monitors.rehearsal
ENTRYPOINT ["ranwatch"]
