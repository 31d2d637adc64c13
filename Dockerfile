FROM python:3.11-slim

# For `mulligan worker --sandbox`; docs/sandbox.md says what the container must allow.
RUN apt-get update && apt-get install -y --no-install-recommends bubblewrap && rm -r /var/lib/apt/lists/*
COPY requirements/run.txt /tmp/run.txt
RUN pip install --no-cache-dir -r /tmp/run.txt
COPY . /tmp/source
RUN pip install --no-cache-dir --no-deps --no-build-isolation /tmp/source \
    && rm -r /tmp/source \
    && useradd --uid 10001 --create-home mulligan

USER 10001
WORKDIR /home/mulligan
EXPOSE 8000
CMD ["mulligan", "--help"]
