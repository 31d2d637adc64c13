FROM python:3.11-slim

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
