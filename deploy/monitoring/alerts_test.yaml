# promtool test rules deploy/monitoring/alerts_test.yaml
# In each test the job "bad" must fire, and the job "good", just short of the threshold, must not.
rule_files: [alerts.yaml]
evaluation_interval: 1m

tests:
  - name: overhead
    interval: 1m
    input_series:
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="bad", le="0.05"}', values: 0+980x30}
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="bad", le="0.1"}', values: 0+1000x30}
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="bad", le="+Inf"}', values: 0+1000x30}
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="good", le="0.05"}', values: 0+995x30}
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="good", le="0.1"}', values: 0+1000x30}
      - {series: 'hooktrim_overhead_duration_seconds_bucket{job="good", le="+Inf"}', values: 0+1000x30}
    alert_rule_test:
      - {alertname: HooktrimOverheadHigh, eval_time: 10m, exp_alerts: []}
      - alertname: HooktrimOverheadHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: hooktrim is slowing writes down.
              description: >-
                One review in a hundred spends over 75ms outside the webhook.
                Look for CPU throttling of the hooktrim container.

  - name: resends
    interval: 1m
    input_series:
      - {series: 'hooktrim_resends_total{job="bad", reason="hidden_member"}', values: 0+10x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="patched"}', values: 0+100x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="passthrough"}', values: 0+900x30}
      - {series: 'hooktrim_resends_total{job="good", reason="hidden_member"}', values: 0+4x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="good", outcome="patched"}', values: 0+100x30}
    alert_rule_test:
      - {alertname: HooktrimResendsHigh, eval_time: 10m, exp_alerts: []}
      - alertname: HooktrimResendsHigh
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, reason: hidden_member, severity: warning}
            exp_annotations:
              summary: hooktrim asks the webhook twice.
              description: >-
                10% of reviews are sent again untrimmed (hidden_member).
                The answers are right but slow. Stop hiding what the webhook writes to.

  - name: verification
    interval: 1m
    input_series:
      # One difference at 10m, where the series starts, and another at 100m.
      - {series: 'hooktrim_verifications_total{job="bad", result="different"}', values: _x10 1x89 2x80}
      - {series: 'hooktrim_verifications_total{job="good", result="different"}', values: 0x180}
      - {series: 'hooktrim_verifications_total{job="good", result="same"}', values: 0+10x180}
    alert_rule_test:
      - {alertname: HooktrimVerificationDiffers, eval_time: 5m, exp_alerts: []}
      - alertname: HooktrimVerificationDiffers
        eval_time: 11m
        exp_alerts: &differs
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Trimming changes the webhook's answers.
              description: >-
                A review got another verdict or result untrimmed, so the webhook reads a hidden field.
                The log names the paths. Hide less, or run with --observe.
      - {alertname: HooktrimVerificationDiffers, eval_time: 90m, exp_alerts: []}
      - {alertname: HooktrimVerificationDiffers, eval_time: 101m, exp_alerts: *differs}

  - name: upstream errors
    interval: 1m
    input_series:
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="patched"}', values: 0+96x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="failed"}', values: 0+1x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="timeout"}', values: 0+1x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="cancelled"}', values: 0+1x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="bad", outcome="relayed"}', values: 0+1x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="good", outcome="denied"}', values: 0+200x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="good", outcome="failed"}', values: 0+1x30}
    alert_rule_test:
      - {alertname: HooktrimUpstreamErrors, eval_time: 3m, exp_alerts: []}
      - alertname: HooktrimUpstreamErrors
        eval_time: 10m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: Calls to the webhook fail.
              description: >-
                4% of reviews get no verdict.
                Those writes are refused or go unchecked, as failurePolicy says.

  - name: certificate expiry
    interval: 1m
    input_series:
      # Of two replicas, one has not loaded the renewed certificate.
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="bad", pod="a", file="tls-cert"}', values: 8400x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="bad", pod="b", file="tls-cert"}', values: 900000x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="good", pod="c", file="tls-cert"}', values: 90000x30}
    alert_rule_test:
      - {alertname: HooktrimCertificateExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: HooktrimCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, file: tls-cert, severity: critical}
            exp_annotations:
              summary: A certificate that hooktrim uses is about to expire.
              description: >-
                Time left for tls-cert: 2h 0m 0s.
                Check that its Secret is renewed, and that hooktrim_reload_failures_total is not rising.
