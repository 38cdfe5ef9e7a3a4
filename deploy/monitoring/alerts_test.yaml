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

  - name: overload
    interval: 1m
    input_series:
      - {series: 'hooktrim_queue_length{job="bad", instance="a"}', values: 40x30}
      - {series: 'hooktrim_queue_length{job="bad", instance="b"}', values: 0x30}
      - {series: 'hooktrim_queue_length{job="good", instance="c"}', values: 1x30}
      - {series: 'hooktrim_queue_length{job="one burst", instance="d"}', values: 0x7 900x2 0x20}
    alert_rule_test:
      - {alertname: HooktrimWebhookOverloaded, eval_time: 9m, exp_alerts: []}
      - alertname: HooktrimWebhookOverloaded
        eval_time: 18m
        exp_alerts:
          - exp_labels: {job: bad, severity: warning}
            exp_annotations:
              summary: The webhook needs more CPU or more replicas.
              description: >-
                On average 40 reviews wait for one replica. Their writes are slow, and those that wait
                too long get no verdict. If --max-concurrency is a number, check that it is not too low.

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
      - {series: 'hooktrim_verifications_total{job="good", result="varies"}', values: 0+10x180}
      - {series: 'hooktrim_verifications_total{job="good", result="inconclusive"}', values: 0+10x180}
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

  - name: suspension
    interval: 1m
    input_series:
      # The rules change at 20m.
      - {series: 'hooktrim_hiding_suspended{job="bad", path="/validate", kind="Pod"}', values: _x5 1x14 0x10}
      - {series: 'hooktrim_hiding_suspended{job="good", path="/validate", kind="Pod"}', values: 0x30}
    alert_rule_test:
      - alertname: HooktrimHidingSuspended
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: bad, path: /validate, kind: Pod, severity: warning}
            exp_annotations:
              summary: hooktrim has stopped hiding, since that changed an answer.
              description: >-
                Reviews of Pod at /validate go to the webhook whole.
                Change the rules: a restart would hide the same fields again.
      - {alertname: HooktrimHidingSuspended, eval_time: 21m, exp_alerts: []}

  - name: reuse stopped
    interval: 1m
    input_series:
      # The rules are reloaded at 20m.
      - {series: 'hooktrim_reuse_stopped{job="bad", path="/mutate", kind="Pod"}', values: _x5 1x14 0x10}
      - {series: 'hooktrim_reuse_stopped{job="good", path="/mutate", kind="Pod"}', values: 0x30}
    alert_rule_test:
      - alertname: HooktrimReuseStopped
        eval_time: 6m
        exp_alerts:
          - exp_labels: {job: bad, path: /mutate, kind: Pod, severity: warning}
            exp_annotations:
              summary: hooktrim has stopped reusing answers, since the webhook changed one.
              description: >-
                For an hour, every review of Pod at /mutate goes to the webhook.
                That is expected after a change of policy. If nothing changed, its answers vary, so turn reuse off for it.
      - {alertname: HooktrimReuseStopped, eval_time: 21m, exp_alerts: []}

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

  - name: readiness
    interval: 1m
    input_series:
      - {series: 'hooktrim_ready{job="bad", instance="a"}', values: 0x30}
      - {series: 'up{job="bad", instance="a", container="hooktrim"}', values: 1x30}
      - {series: 'up{job="crashed", instance="b", container="hooktrim"}', values: 0x10 1x20}
      - {series: 'hooktrim_ready{job="good", instance="c"}', values: 1x30}
      - {series: 'hooktrim_ready{job="good", instance="d"}', values: 0x12 1x18}
      - {series: 'up{job="another program", instance="e", container="manager"}', values: 0x30}
    alert_rule_test:
      - {alertname: HooktrimNotReady, eval_time: 1m, exp_alerts: []}
      - alertname: HooktrimNotReady
        eval_time: 5m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations: &not_ready
              summary: No replica of the webhook is ready.
              description: >-
                Writes are refused or go unchecked, as failurePolicy says.
                /readyz and the log name the cause.
          - {exp_labels: {job: crashed, severity: critical}, exp_annotations: *not_ready}
      - {alertname: HooktrimReplicaNotReady, eval_time: 10m, exp_alerts: []}
      - alertname: HooktrimReplicaNotReady
        eval_time: 16m
        exp_alerts:
          - exp_labels: {job: bad, instance: a, severity: warning}
            exp_annotations:
              summary: A replica of the webhook stays unready.
              description: >-
                a takes no calls, and may be stalling a rollout.
                /readyz and the log name the cause.

  - name: handshakes
    interval: 1m
    input_series:
      # No request has ever arrived, so that series does not exist.
      - {series: 'hooktrim_handshake_failures_total{job="bad"}', values: 0+5x30}
      - {series: 'hooktrim_handshake_failures_total{job="good"}', values: 0+1x30}
      - {series: 'hooktrim_request_duration_seconds_count{job="good", outcome="patched"}', values: 0+100x30}
      - {series: 'hooktrim_handshake_failures_total{job="one stray failure"}', values: 0 1x30}
    alert_rule_test:
      - {alertname: HooktrimHandshakesFailing, eval_time: 5m, exp_alerts: []}
      - alertname: HooktrimHandshakesFailing
        eval_time: 12m
        exp_alerts:
          - exp_labels: {job: bad, severity: critical}
            exp_annotations:
              summary: TLS handshakes with hooktrim fail.
              description: >-
                100% of calls end in the handshake.
                Check the caBundle against the serving certificate, and --client-ca against the caller's.

  - name: no matching certificate
    interval: 1m
    input_series:
      - {series: 'hooktrim_certificate_matched{job="bad", instance="a"}', values: 0x30}
      - {series: 'hooktrim_certificate_matched{job="bad", instance="b"}', values: 1x30}
      - {series: 'hooktrim_certificate_matched{job="good", instance="c"}', values: 1x5 0x13 1x10}
    alert_rule_test:
      - {alertname: HooktrimNoMatchingCertificate, eval_time: 10m, exp_alerts: []}
      - alertname: HooktrimNoMatchingCertificate
        eval_time: 19m
        exp_alerts:
          - exp_labels: {job: bad, instance: a, severity: warning}
            exp_annotations:
              summary: No pair in --tls-dir has the webhook's certificate.
              description: >-
                a relays connections untrimmed or, with --client-ca or protect, serves an old pair.
                The log names the cause. Check which Secret and keys are mounted.

  - name: still relaying
    interval: 1m
    input_series:
      # The certificate matches from 5m on. In the job "good", the relayed connections then close.
      - {series: 'hooktrim_certificate_matched{job="bad", instance="a"}', values: 0x4 1x25}
      - {series: 'hooktrim_tcp_relays_open{job="bad", instance="a"}', values: 3x6 1x23}
      - {series: 'hooktrim_certificate_matched{job="good", instance="b"}', values: 0x4 1x25}
      - {series: 'hooktrim_tcp_relays_open{job="good", instance="b"}', values: 3x6 0x23}
      # That one is for HooktrimNoMatchingCertificate.
      - {series: 'hooktrim_certificate_matched{job="good", instance="c"}', values: 0x30}
      - {series: 'hooktrim_tcp_relays_open{job="good", instance="c"}', values: 3x30}
    alert_rule_test:
      - {alertname: HooktrimStillRelaying, eval_time: 19m, exp_alerts: []}
      - alertname: HooktrimStillRelaying
        eval_time: 21m
        exp_alerts:
          - exp_labels: {job: bad, instance: a, severity: warning}
            exp_annotations:
              summary: Calls still bypass hooktrim, though it now has the webhook's certificate.
              description: >-
                a relays a connection that was opened before that, and its reviews are neither trimmed nor queued.
                Restart the pod.

  - name: certificate expiry
    interval: 1m
    input_series:
      # Of two replicas, one has not loaded the renewed certificate, and has 2 hours left of a week.
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="bad", pod="a", file="serving"}', values: 8400x30}
      - {series: 'hooktrim_certificate_not_before_timestamp_seconds{job="bad", pod="a", file="serving"}', values: -596400x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="bad", pod="b", file="serving"}', values: 519600x30}
      - {series: 'hooktrim_certificate_not_before_timestamp_seconds{job="bad", pod="b", file="serving"}', values: -85200x30}
      # Left at 20m: 1 hour of a day, 14 hours of a week, and 90 days of ten years.
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="good", pod="c", file="serving"}', values: 4800x30}
      - {series: 'hooktrim_certificate_not_before_timestamp_seconds{job="good", pod="c", file="serving"}', values: -81600x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="good", pod="d", file="serving"}', values: 51600x30}
      - {series: 'hooktrim_certificate_not_before_timestamp_seconds{job="good", pod="d", file="serving"}', values: -553200x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="good", pod="e", file="serving"}', values: 7777200x30}
      - {series: 'hooktrim_certificate_not_before_timestamp_seconds{job="good", pod="e", file="serving"}', values: -307582800x30}
      - {series: 'hooktrim_certificate_expiry_timestamp_seconds{job="no lifetime", pod="f", file="serving"}', values: 8400x30}
    alert_rule_test:
      - {alertname: HooktrimCertificateExpiring, eval_time: 5m, exp_alerts: []}
      - alertname: HooktrimCertificateExpiring
        eval_time: 20m
        exp_alerts:
          - exp_labels: {job: bad, file: serving, severity: critical}
            exp_annotations: &expiring
              summary: A certificate that hooktrim uses is about to expire.
              description: >-
                Time left for serving: 2h 0m 0s.
                Check that its Secret is renewed, and that hooktrim_reload_failures_total is not rising.
          - {exp_labels: {job: no lifetime, file: serving, severity: critical}, exp_annotations: *expiring}
