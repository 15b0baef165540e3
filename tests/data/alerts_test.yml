# For `promtool test rules`. Each alert has a case above its threshold and one below. A counter that
# gains 60 a step is one whole CPU.
rule_files: [../../deploy/prometheus/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'virtprof_vcpu_seconds_total{instance="h", tenant="web", state="run"}', values: 0+90x60}
      - {series: 'virtprof_vcpu_seconds_total{instance="h", tenant="web", state="wait"}', values: 0+30x60}
      - {series: 'virtprof_wait_seconds_total{instance="h", tenant="web", role="vcpu", cause="neighbour"}', values: 0+24x60}
      - {series: 'virtprof_wait_seconds_total{instance="h", tenant="web", role="vcpu", cause="quota"}', values: 0+6x60}
      - {series: 'virtprof_vcpu_seconds_total{instance="h", tenant="db", state="wait"}', values: 0+60x60}
      - {series: 'virtprof_wait_seconds_total{instance="h", tenant="db", role="vcpu", cause="quota"}', values: 0+57x60}
      - {series: 'virtprof_wait_seconds_total{instance="h", tenant="db", role="vcpu", cause="host"}', values: 0+3x60}
      - {series: 'virtprof_blame_seconds_total{instance="h", victim="web", culprit="batch"}', values: 0+21x60}
      - {series: 'virtprof_blame_seconds_total{instance="h", victim="web", culprit="db"}', values: 0+3x60}
      - {series: 'virtprof_exits_total{instance="h", tenant="web", reason="io"}', values: 0+300000x60}
      - {series: 'virtprof_exit_handling_seconds_total{instance="h", tenant="web", reason="io"}', values: 0+12x60}
      - {series: 'virtprof_exits_total{instance="h", tenant="web", reason="msr"}', values: 0+300000x60}
      - {series: 'virtprof_exit_handling_seconds_total{instance="h", tenant="web", reason="msr"}', values: 0+1x60}
      - {series: 'virtprof_quality_total{instance="h", what="samples_lost"}', values: 0+600x60}
      - {series: 'virtprof_quality_total{instance="h", what="interfaces_cut_short"}', values: 0+600x60}
      - {series: 'virtprof_quality_total{instance="h", what="sampling_throttled"}', values: 0+600x60}
      - {series: 'virtprof_quality_total{instance="h", what="samples_thinned"}', values: 0+600x60}
      - {series: 'virtprof_quality_total{instance="h", what="unnamed_addresses"}', values: 0+600x60}
      - {series: 'virtprof_observed_seconds_total{instance="h"}', values: 0+60x60}
      - {series: 'virtprof_observed_seconds_total{instance="stuck"}', values: 70+0x60}
      - {series: 'up{instance="down", job="virtprof"}', values: 0+0x60}
    alert_rule_test:
      - {eval_time: 5m, alertname: VirtprofSteal, exp_alerts: []}
      - eval_time: 50m
        alertname: VirtprofSteal
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web}
            exp_annotations: {summary: web on h loses 20% of its vCPU time}
      - eval_time: 50m
        alertname: VirtprofNoisyNeighbour
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, victim: web, culprit: batch}
            exp_annotations: {summary: batch keeps web waiting on h}
      - eval_time: 50m
        alertname: VirtprofThrottled
        exp_alerts:
          - exp_labels: {severity: info, instance: h, tenant: db}
            exp_annotations: {summary: db on h is held back by its CPU limit}
      - eval_time: 50m
        alertname: VirtprofExitStorm
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web, reason: io}
            exp_annotations: {summary: web on h makes 5k io exits a second}
      - eval_time: 50m
        alertname: VirtprofLosingData
        exp_alerts:
          - exp_labels: {severity: info, instance: h, what: samples_lost}
            exp_annotations: {summary: virtprof on h counts samples_lost}
          - exp_labels: {severity: info, instance: h, what: interfaces_cut_short}
            exp_annotations: {summary: virtprof on h counts interfaces_cut_short}
          - exp_labels: {severity: info, instance: h, what: sampling_throttled}
            exp_annotations: {summary: virtprof on h counts sampling_throttled}
      - eval_time: 50m
        alertname: VirtprofNotCollecting
        exp_alerts:
          - exp_labels: {severity: warning, instance: stuck}
            exp_annotations: {summary: virtprof on stuck is down or stuck}
          - exp_labels: {severity: warning, instance: down, job: virtprof}
            exp_annotations: {summary: virtprof on down is down or stuck}
