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

      # One burst is what the queue is for, and ages out before `for` ends.
      - alert: HooktrimWebhookOverloaded
        expr: |
          max by (namespace, job) (avg_over_time(hooktrim_queue_length[5m])) > 1
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: The webhook needs more CPU or more replicas.
          description: >-
            On average {{ $value | printf "%.0f" }} reviews wait for one replica. Their writes are slow, and those that wait
            too long get no verdict. If --max-concurrency is a number, check that it is not too low.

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

      # Once hiding has stopped nothing more differs, so the alert above clears after an hour.
      - alert: HooktrimHidingSuspended
        expr: |
          max by (namespace, job, path, kind) (hooktrim_hiding_suspended) > 0
        labels:
          severity: warning
        annotations:
          summary: hooktrim has stopped hiding, since that changed an answer.
          description: >-
            Reviews of {{ $labels.kind }} at {{ $labels.path }} go to the webhook whole.
            Change the rules: a restart would hide the same fields again.

      - alert: HooktrimReuseStopped
        expr: |
          max by (namespace, job, path, kind) (hooktrim_reuse_stopped) > 0
        labels:
          severity: warning
        annotations:
          summary: hooktrim has stopped reusing answers, since the webhook changed one.
          description: >-
            For an hour, every review of {{ $labels.kind }} at {{ $labels.path }} goes to the webhook.
            That is expected after a change of policy. If nothing changed, its answers vary, so turn reuse off for it.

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

      # With no ready replica no call arrives, so the alert above falls silent.
      - alert: HooktrimNotReady
        expr: |
          max by (namespace, job) (hooktrim_ready or up{container="hooktrim"} == 0) < 1
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: No replica of the webhook is ready.
          description: >-
            Writes are refused or go unchecked, as failurePolicy says.
            /readyz and the log name the cause.

      - alert: HooktrimReplicaNotReady
        expr: |
          min by (namespace, job, instance) (hooktrim_ready or up{container="hooktrim"} == 0) < 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: A replica of the webhook stays unready.
          description: >-
            {{ $labels.instance }} takes no calls, and may be stalling a rollout.
            /readyz and the log name the cause.

      # A call whose handshake fails never becomes a request. One stray failure ages out before `for` ends.
      - alert: HooktrimHandshakesFailing
        expr: |
          sum by (namespace, job) (rate(hooktrim_handshake_failures_total[5m]))
            /
          sum by (namespace, job) (
            rate(hooktrim_handshake_failures_total[5m]) or rate(hooktrim_request_duration_seconds_count[5m])
          ) > 0.01
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: TLS handshakes with hooktrim fail.
          description: >-
            {{ $value | humanizePercentage }} of calls end in the handshake.
            Check the caBundle against the serving certificate, and --client-ca against the caller's.

      # The kubelet lags a renewal by a minute or two.
      - alert: HooktrimNoMatchingCertificate
        expr: |
          min by (namespace, job, instance) (hooktrim_certificate_matched) < 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: No pair in --tls-dir has the webhook's certificate.
          description: >-
            {{ $labels.instance }} relays connections untrimmed or, with --client-ca or protect, serves an old pair.
            The log names the cause. Check which Secret and keys are mounted.

      # The API server closes a connection after 90 idle seconds, so one that lasts this long is in steady use.
      - alert: HooktrimStillRelaying
        expr: |
          max by (namespace, job, instance) (hooktrim_tcp_relays_open) > 0
            and
          min by (namespace, job, instance) (hooktrim_certificate_matched) == 1
        for: 15m
        labels:
          severity: warning
        annotations:
          summary: Calls still bypass hooktrim, though it now has the webhook's certificate.
          description: >-
            {{ $labels.instance }} relays a connection that was opened before that, and its reviews are neither trimmed nor queued.
            Restart the pod.

      # 3% of the lifetime, since some healthy certificates live for a day. A week at most, since some that live
      # for ten years are renewed in their last 90 days. A day for a hooktrim that reports no lifetime.
      - alert: HooktrimCertificateExpiring
        expr: |
          min by (namespace, job, file) (
            hooktrim_certificate_expiry_timestamp_seconds - time() < (
              clamp_max(
                0.03 * (hooktrim_certificate_expiry_timestamp_seconds - hooktrim_certificate_not_before_timestamp_seconds),
                7 * 24 * 3600
              ) or 0 * hooktrim_certificate_expiry_timestamp_seconds + 24 * 3600
            )
          )
        for: 10m
        labels:
          severity: critical
        annotations:
          summary: A certificate that hooktrim uses is about to expire.
          description: >-
            Time left for {{ $labels.file }}: {{ $value | humanizeDuration }}.
            Check that its Secret is renewed, and that hooktrim_reload_failures_total is not rising.
