FROM python:3.11.13-slim-bookworm

ENV PYTHONUNBUFFERED=1 PIP_NO_CACHE_DIR=1 PIP_ROOT_USER_ACTION=ignore
COPY pyproject.toml constraints.txt README.md /src/
COPY ranwatch /src/ranwatch
RUN pip install --constraint /src/constraints.txt /src && useradd --create-home --uid 10001 ranwatch

WORKDIR /home/ranwatch
USER 10001
ENTRYPOINT ["ranwatch"]
