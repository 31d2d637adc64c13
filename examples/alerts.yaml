# Prometheus alert rules. The thresholds are a start; fit them to your work.
groups:
  - name: mulligan
    rules:
      - alert: MulliganNoScheduler
        expr: mulligan_scheduler_up == 0 or absent(mulligan_scheduler_up)
        for: 2m
        annotations: {summary: "No scheduler leads, or Mulligan cannot be scraped. Nothing starts."}
      - alert: MulliganQueueStalled
        expr: mulligan_queue_oldest_wait_seconds > 1800
        for: 5m
        annotations: {summary: "A task in {{ $labels.queue }} has been due for over 30 minutes."}
      - alert: MulliganManyFailures
        expr: >
          sum by (queue) (rate(mulligan_results_total{result!="succeeded"}[15m]))
          / sum by (queue) (rate(mulligan_results_total[15m])) > 0.3
        for: 15m
        annotations: {summary: "Over 30% of the attempts in {{ $labels.queue }} fail."}
      - alert: MulliganBreakerOpen
        expr: mulligan_breaker_open == 1
        for: 5m
        annotations: {summary: "The breaker of {{ $labels.queue }} is open."}
      - alert: MulliganWorkerLost
        expr: delta(mulligan_workers{state="lost"}[15m]) > 0
        annotations: {summary: "A worker has been lost."}
      - alert: MulliganWorkerQuarantined
        expr: mulligan_quarantined == 1
        for: 1m
        annotations: {summary: "{{ $labels.app }} is kept from {{ $labels.worker }}."}
      - alert: MulliganSlowScheduler
        expr: histogram_quantile(0.9, rate(mulligan_scheduler_pass_seconds_bucket[10m])) > 1
        for: 10m
        annotations: {summary: "One scheduler pass in ten takes over a second."}
      - alert: MulliganWebhookBehind
        expr: min_over_time(mulligan_webhook_pending[30m]) > 0
        for: 30m
        annotations: {summary: "Webhook {{ $labels.webhook }} has not caught up for half an hour."}
