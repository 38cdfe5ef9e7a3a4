# Prometheus alerting rules for hooktrim. Under `spec:`, they are a PrometheusRule.
groups:
  - name: hooktrim
    rules:
      - alert: HooktrimOverheadHigh
        expr: |
          histogram_quantile(0.99, sum by (namespace, job, le) (rate(hooktrim_overhead_duration_seconds_bucket[5m]))) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: hooktrim is slowing writes down.
          description: >-
            One review in a hundred spends over {{ $value | humanizeDuration }} outside the webhook.
            Look for CPU throttling of the hooktrim container.

      - alert: HooktrimResendsHigh
        expr: |
          sum by (namespace, job, reason) (rate(hooktrim_resends_total[5m]))
            / ignoring (reason) group_left
          sum by (namespace, job) (rate(hooktrim_request_duration_seconds_count{outcome!="passthrough"}[5m])) > 0.05
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: hooktrim asks the webhook twice.
          description: >-
            {{ $value | humanizePercentage }} of reviews are sent again untrimmed ({{ $labels.reason }}).
            The answers are right but slow. Stop hiding what the webhook writes to.

      # A series that starts at 1 has no increase, and the first difference is the one that matters.
      - alert: HooktrimVerificationDiffers
        expr: |
          sum by (namespace, job) (
            (hooktrim_verifications_total{result="different"} unless hooktrim_verifications_total offset 1h)
              or increase(hooktrim_verifications_total{result="different"}[1h])
          ) > 0
        labels:
          severity: critical
        annotations:
          summary: Trimming changes the webhook's answers.
          description: >-
            A review got another verdict or result untrimmed, so the webhook reads a hidden field.
            The log names the paths. Hide less, or run with --observe.

      - alert: HooktrimUpstreamErrors
        expr: |
          sum by (namespace, job) (rate(hooktrim_request_duration_seconds_count{outcome=~"failed|timeout|cancelled|relayed"}[5m]))
            /
          sum by (namespace, job) (rate(hooktrim_request_duration_seconds_count{outcome!="passthrough"}[5m])) > 0.01
        for: 5m
        labels:
          severity: critical
        annotations:
          summary: Calls to the webhook fail.
          description: >-
            {{ $value | humanizePercentage }} of reviews get no verdict.
            Those writes are refused or go unchecked, as failurePolicy says.

      - alert: HooktrimCertificateExpiring
        expr: |
          min by (namespace, job, file) (hooktrim_certificate_expiry_timestamp_seconds) - time() < 24 * 3600
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A certificate that hooktrim uses is about to expire.
          description: >-
            Time left for {{ $labels.file }}: {{ $value | humanizeDuration }}.
            Check that its Secret is renewed, and that hooktrim_reload_failures_total is not rising.
