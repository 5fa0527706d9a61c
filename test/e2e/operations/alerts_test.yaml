# For `promtool test rules`. Each alert has a series that must fire, and one that must not.
rule_files: [../../../packaging/alerts.yaml]
evaluation_interval: 1m
tests:
  - name: a gate that stays shut, even for changing reasons; not a start or a stop
    interval: 1m
    input_series:
      - series: hookgate_unmet_condition{instance="a", site="hook", condition="certificate", reason="file_missing"}
        values: 1 1 1 stale
      - series: hookgate_unmet_condition{instance="a", site="hook", condition="backend", reason="refused"}
        values: _ _ _ 1x5
      - series: hookgate_unmet_condition{instance="b", site="hook", condition="backend", reason="refused"}
        values: 1 1 stale
      - series: hookgate_unmet_condition{instance="c", site="hook", condition="stopping", reason="stopping"}
        values: 1x8
    alert_rule_test:
      - {alertname: HookgateShut, eval_time: 4m, exp_alerts: []}
      - alertname: HookgateShut
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, site: hook}
            exp_annotations: {summary: a refuses calls for hook. Its /readyz says why.}

  - name: a route that stays missing; not one that comes
    interval: 1m
    input_series:
      - series: hookgate_degraded{instance="a", site="hook", condition="backend", reason="route_missing"}
        values: 1x8
      - series: hookgate_degraded{instance="b", site="hook", condition="backend", reason="route_missing"}
        values: 1 1 stale
    alert_rule_test:
      - alertname: HookgateDegraded
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, site: hook}
            exp_annotations: {summary: a serves only part of hook. Its /status says why.}

  - name: a certificate near its end; not one that is then renewed
    interval: 1m
    input_series:
      - {series: 'hookgate_certificate_ends_soon{site="hook"}', values: 1x8}
      - {series: 'hookgate_certificate_ends_soon{site="renewed"}', values: 1 1 0x6}
    alert_rule_test:
      - alertname: HookgateCertificateEndsSoon
        eval_time: 6m
        exp_alerts:
          - exp_labels: {severity: warning, site: hook}
            exp_annotations:
              summary: The certificate of hook is near its end, when the port will close. Renew it.

  - name: files that stay refused; not a slow renewal
    interval: 1m
    input_series:
      - {series: 'hookgate_certificate_differs_on_disk{instance="a", site="hook"}', values: 1x12}
      - {series: 'hookgate_certificate_differs_on_disk{instance="b", site="hook"}', values: 0x8 1 1 1 0}
    alert_rule_test:
      - alertname: HookgateCertificateRefused
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, site: hook}
            exp_annotations: {summary: a will not serve the new files of hook. Its /status says why.}

  - name: a refused reload, for as long as it stands
    interval: 1m
    input_series:
      - {series: 'hookgate_settings_differ_on_disk{instance="a"}', values: 0 0 1x25 0x5}
      - {series: 'hookgate_settings_differ_on_disk{instance="b"}', values: 0x32}
    alert_rule_test:
      - alertname: HookgateSettingsRefused
        eval_time: 25m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a}
            exp_annotations: {summary: "a is not running the settings on its disk. Its /status says why."}
      - {alertname: HookgateSettingsRefused, eval_time: 30m, exp_alerts: []}

  - name: callers that keep rejecting; not one stray caller, nor other failures
    interval: 1m
    input_series:
      - {series: 'hookgate_handshake_failures_total{site="hook", cause="certificate_rejected"}', values: 0+3x15}
      - {series: 'hookgate_handshake_failures_total{site="stray", cause="certificate_rejected"}', values: 0x9 1x5}
      - {series: 'hookgate_handshake_failures_total{site="hook", cause="not_tls"}', values: 0+3x15}
    alert_rule_test:
      - alertname: HookgateCertificateRejected
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, site: hook, cause: certificate_rejected}
            exp_annotations: {summary: Callers reject the certificate of hook. Compare its CA and names with theirs.}

  - name: admissions that keep failing or timing out; not denials, nor a few failures
    interval: 1m
    input_series:
      - {series: 'hookgate_admissions_total{site="hook", route="/a", verdict="allowed"}', values: 0+90x15}
      - {series: 'hookgate_admissions_total{site="hook", route="/a", verdict="failed"}', values: 0+10x15}
      - {series: 'hookgate_admissions_total{site="hook", route="/b", verdict="denied"}', values: 0+900x15}
      - {series: 'hookgate_admissions_total{site="hook", route="/b", verdict="failed"}', values: 0+1x15}
      - {series: 'hookgate_admission_timeouts_total{site="hook", route="/a"}', values: 0+1x15}
      - {series: 'hookgate_admission_timeouts_total{site="hook", route="/b"}', values: 0x9 1x5}
    alert_rule_test:
      - alertname: HookgateAdmissionsFail
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: critical, site: hook, route: /a}
            exp_annotations: {summary: "Over 1% of the calls to hook/a get no verdict. See the webhook's log."}
      - alertname: HookgateAdmissionsTimeOut
        eval_time: 12m
        exp_alerts:
          - exp_labels: {severity: warning, site: hook, route: /a}
            exp_annotations: {summary: Calls to hook/a outlast their timeoutSeconds.}

  - name: a spool that is old, full, refusing or has parked deliveries; not one that rides out a deploy
    interval: 1m
    input_series:
      - {series: 'hookgate_spool_oldest_age_seconds{instance="a", site="ci"}', values: 0+60x20}
      - {series: 'hookgate_spool_oldest_age_seconds{instance="b", site="ci"}', values: 0x17 0 60 120}
      - {series: 'hookgate_spool_bytes{instance="a", site="ci"}', values: 0+5x20}
      - {series: 'hookgate_spool_bytes{instance="b", site="ci"}', values: 10x20}
      - {series: 'hookgate_spool_max_bytes{instance="a", site="ci"}', values: 100x20}
      - {series: 'hookgate_spool_max_bytes{instance="b", site="ci"}', values: 100x20}
      - {series: 'hookgate_spool_calls_total{instance="a", site="ci", result="refused"}', values: 0x18 1 1}
      - {series: 'hookgate_spool_calls_total{instance="b", site="ci", result="stored"}', values: 0+9x20}
      - {series: 'hookgate_spool_parked{instance="a", site="ci"}', values: 1x20}
      - {series: 'hookgate_spool_parked{instance="b", site="ci"}', values: 0x20}
    alert_rule_test:
      - alertname: HookgateSpoolWaits
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, site: ci}
            exp_annotations: {summary: "Deliveries for ci have waited over 15 minutes. The receiver is away, or cannot keep up."}
      - alertname: HookgateSpoolFills
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, site: ci}
            exp_annotations: {summary: The spool of ci is over 80% full. Calls that do not fit will get 503.}
      - alertname: HookgateSpoolRefuses
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: critical, instance: a, site: ci, result: refused}
            exp_annotations: {summary: The spool of ci could not store some calls. /status on a says why.}
      - alertname: HookgateDeliveriesParked
        eval_time: 20m
        exp_alerts:
          - exp_labels: {severity: warning, instance: a, site: ci}
            exp_annotations: {summary: "ci has parked deliveries. See `hookgate spool list --parked all` on a."}
