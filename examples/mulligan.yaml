# mulligan apply examples/mulligan.yaml
queues:
  - name: reports
    max_running: 4

apps:
  - name: greet
    description: Greets someone, and fails on its first attempt.
    queue: reports
    command: [sh, -c, 'echo "Hello, $1"; [ $MULLIGAN_ATTEMPT -gt 1 ]', sh, "{{who}}"]
    parameters:
      who: {type: string, default: world}

policies:
  queue:reports:
    values:
      retry.local: 2
      backoff.base: 10m
      backoff.jitter: none

schedules:
  - name: good-morning
    cron: 30 7 * * mon-fri
    timezone: Europe/Berlin
    job: {app: greet, params: {who: team}}
