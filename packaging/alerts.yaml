# Prometheus alert rules. Under the Prometheus operator, this is the `spec` of a PrometheusRule.
groups:
  - name: hookgate
    rules:
      - alert: HookgateShut
        # The reason may change while the gate stays shut, and must not restart the clock.
        expr: max without (reason, condition) (hookgate_unmet_condition{condition!="stopping"}) == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} refuses calls for {{ $labels.site }}. Its /readyz says why."

      - alert: HookgateDegraded
        expr: max without (reason, condition) (hookgate_degraded) == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} serves only part of {{ $labels.site }}. Its /status says why."

      - alert: HookgateCertificateEndsSoon
        expr: hookgate_certificate_ends_soon == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The certificate of {{ $labels.site }} is near its end, when the port will close. Renew it."

      - alert: HookgateCertificateRefused
        # A renewal in progress, or a CA bundle that lags, differs for a minute or two.
        expr: hookgate_certificate_differs_on_disk == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} will not serve the new files of {{ $labels.site }}. Its /status says why."

      - alert: HookgateSettingsRefused
        expr: hookgate_settings_differ_on_disk == 1
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} is not running the settings on its disk. Its /status says why."

      - alert: HookgateCertificateRejected
        # `for` is longer than the window, so that one stray caller alerts nobody.
        expr: rate(hookgate_handshake_failures_total{cause="certificate_rejected"}[5m]) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Callers reject the certificate of {{ $labels.site }}. Compare its CA and names with theirs."

      - alert: HookgateAdmissionsFail
        # A denial is the webhook doing its job. These are the calls for which failurePolicy decides.
        expr: |
          sum by (site, route) (rate(hookgate_admissions_total{verdict="failed", route!="other"}[5m]))
            > 0.01 * sum by (site, route) (rate(hookgate_admissions_total[5m]))
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: "Over 1% of the calls to {{ $labels.site }}{{ $labels.route }} get no verdict. See the webhook's log."

      - alert: HookgateAdmissionsTimeOut
        expr: sum by (site, route) (rate(hookgate_admission_timeouts_total[5m])) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Calls to {{ $labels.site }}{{ $labels.route }} outlast their timeoutSeconds."

      - alert: HookgateSpoolWaits
        expr: hookgate_spool_oldest_age_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: "Deliveries for {{ $labels.site }} have waited over 15 minutes. The receiver is away, or cannot keep up."

      - alert: HookgateSpoolFills
        expr: hookgate_spool_bytes / hookgate_spool_max_bytes > 0.8
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.site }} is over 80% full. Calls that do not fit will get 503."

      - alert: HookgateSpoolRefuses
        expr: increase(hookgate_spool_calls_total{result="refused"}[5m]) > 0
        labels: {severity: critical}
        annotations:
          summary: "The spool of {{ $labels.site }} could not store some calls. /status on {{ $labels.instance }} says why."

      - alert: HookgateDeliveriesParked
        expr: hookgate_spool_parked > 0
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.site }} has parked deliveries. See `hookgate spool list --parked all` on {{ $labels.instance }}."
