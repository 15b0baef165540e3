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

  # One stall, which a gauge shows for five minutes; and an incident that lasts.
  - interval: 1m
    input_series:
      - {series: 'virtprof_longest_stall_seconds{instance="h", tenant="web", cause="paused", culprit="cron"}', values: _x10 0.2x4 stale}
      - {series: 'virtprof_incident_impact_ratio{instance="h", tenant="web", code="stall", culprit="cron"}', values: _x10 0.02x4 stale}
      - {series: 'virtprof_longest_stall_seconds{instance="h", tenant="db", cause="disk"}', values: _x10 1.5x4 stale}
      - {series: 'virtprof_incident_impact_ratio{instance="h", tenant="db", code="slow-disk", culprit="a"}', values: 0.5x11 stale}
      - {series: 'virtprof_incident_impact_ratio{instance="h", tenant="db", code="slow-disk", culprit="b"}', values: _x12 0.5x30}
      - {series: 'virtprof_longest_stall_seconds{instance="h", tenant="idler", cause="neighbour"}', values: 0.3x40}
      - {series: 'virtprof_longest_stall_seconds{instance="h", tenant="moved", cause="migration"}', values: _x10 0.3x4 stale}
      - {series: 'virtprof_incident_impact_ratio{instance="h", tenant="moved", code="vm-migrating"}', values: _x10 0.03x4 stale}
      - {series: 'virtprof_incident_impact_ratio{instance="h", code="overcommitted"}', values: 0.6x40}
    alert_rule_test:
      - {eval_time: 9m, alertname: VirtprofStall, exp_alerts: []}
      - eval_time: 10m
        alertname: VirtprofStall
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web, cause: paused, culprit: cron}
            exp_annotations: {summary: "web on h stalled for 200ms (paused: cron)"}
          - exp_labels: {severity: warning, instance: h, tenant: db, cause: disk}
            exp_annotations: {summary: db on h stalled for 1.5s (disk)}
      - {eval_time: 16m, alertname: VirtprofStall, exp_alerts: []}
      - eval_time: 14m
        alertname: VirtprofIncident
        exp_alerts:
          - exp_labels: {severity: info, instance: h, tenant: db, code: slow-disk}
            exp_annotations: {summary: "slow-disk on h, for db"}
          - exp_labels: {severity: info, instance: h, code: overcommitted}
            exp_annotations: {summary: overcommitted on h}

  - interval: 1m
    input_series:
      - {series: 'virtprof_vcpu_seconds_total{instance="h", tenant="web", state="blocked"}', values: 0+120x60}
      - {series: 'virtprof_blocked_seconds_total{instance="h", tenant="web", role="vcpu", cause="memory"}', values: 0+30x60}
      - {series: 'virtprof_blocked_seconds_total{instance="h", tenant="web", role="vcpu", cause="vmm-lock"}', values: 0+24x60}
      - {series: 'virtprof_blocked_seconds_total{instance="h", tenant="web", role="vcpu", cause="disk"}', values: 0+6x60}
      - {series: 'virtprof_blocked_seconds_total{instance="h", tenant="web", role="io", cause="disk"}', values: 0+60x60}
      - {series: 'virtprof_blocked_seconds_total{instance="h", tenant="box", role="task", cause="memory"}', values: 0+3x60}
      - {series: 'virtprof_vm_state{instance="h", tenant="web", state="running"}', values: 1x60}
      - {series: 'virtprof_vm_state{instance="h", tenant="db", state="paused"}', values: 1x60}
      - {series: 'virtprof_vm_state{instance="h", tenant="brief", state="paused"}', values: _x45 1x15}
      - {series: 'virtprof_storage_requests_total{instance="h", tenant="web", disk="vda", op="flush"}', values: 0+120x60}
      - {series: 'virtprof_storage_latency_seconds_total{instance="h", tenant="web", disk="vda", op="flush"}', values: 0+48x60}
      - {series: 'virtprof_storage_requests_total{instance="h", tenant="web", disk="vda", op="read"}', values: 0+60000x60}
      - {series: 'virtprof_storage_latency_seconds_total{instance="h", tenant="web", disk="vda", op="read"}', values: 0+60x60}
      - {series: 'virtprof_storage_requests_total{instance="h", tenant="web", disk="vdb", op="read"}', values: 0+2x60}
      - {series: 'virtprof_storage_latency_seconds_total{instance="h", tenant="web", disk="vdb", op="read"}', values: 0+1x60}
      - {series: 'virtprof_indirect_cpu_seconds_total{instance="h", tenant="box", kind="softirq"}', values: 0+45x60}
      - {series: 'virtprof_indirect_cpu_seconds_total{instance="h", tenant="box", kind="writeback"}', values: 0+6x60}
    alert_rule_test:
      - eval_time: 50m
        alertname: VirtprofShortOfMemory
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web}
            exp_annotations: {summary: "web on h waits for the host's memory 50% of the time"}
      - eval_time: 50m
        alertname: VirtprofVcpuBlocked
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web, cause: vmm-lock}
            exp_annotations: {summary: web on h loses 20% of its vCPU time (vmm-lock)}
      - eval_time: 50m
        alertname: VirtprofPaused
        exp_alerts:
          - exp_labels: {severity: info, instance: h, tenant: db, state: paused}
            exp_annotations: {summary: db on h is paused}
      - eval_time: 50m
        alertname: VirtprofSlowStorage
        exp_alerts:
          - exp_labels: {severity: warning, instance: h, tenant: web, disk: vda, op: flush}
            exp_annotations: {summary: A flush of vda takes 400ms in web on h}
      - eval_time: 50m
        alertname: VirtprofIndirectWork
        exp_alerts:
          - exp_labels: {severity: info, instance: h, tenant: box, kind: softirq}
            exp_annotations: {summary: box costs h 75% of a CPU in softirq work}
