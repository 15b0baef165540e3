# Alerts for hosts that run `virtprof serve`, scraped as the job "virtprof".
groups:
  - name: virtprof
    rules:
      # Waits for quota are the VM's own limit, and have an alert of their own.
      - alert: VirtprofSteal
        expr: |
          sum by (instance, tenant) (rate(virtprof_wait_seconds_total{role="vcpu", cause!="quota"}[5m]))
            / sum by (instance, tenant) (rate(virtprof_vcpu_seconds_total[5m])) > 0.10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its vCPU time"

      - alert: VirtprofNoisyNeighbour
        expr: |
          rate(virtprof_blame_seconds_total[5m]) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.culprit }} keeps {{ $labels.victim }} waiting on {{ $labels.instance }}"

      - alert: VirtprofThrottled
        expr: |
          sum by (instance, tenant) (rate(virtprof_wait_seconds_total{cause="quota"}[5m])) > 0.25
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} is held back by its CPU limit"

      # The findings decide whose stalls matter. Both gauges hold for five minutes, so one stall is
      # enough.
      - alert: VirtprofStall
        expr: |
          virtprof_longest_stall_seconds
            and on (instance, tenant) virtprof_incident_impact_ratio{code!~"vm-paused|vm-migrating"}
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} stalled for {{ $value | humanizeDuration }} ({{ $labels.cause }}{{ with $labels.culprit }}: {{ . }}{{ end }})"

      - alert: VirtprofShortOfMemory
        expr: |
          sum by (instance, tenant) (rate(virtprof_blocked_seconds_total{cause="memory"}[5m])) > 0.10
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} waits for the host's memory {{ $value | humanizePercentage }} of the time"

      - alert: VirtprofVcpuBlocked
        expr: |
          sum by (instance, tenant, cause) (rate(virtprof_blocked_seconds_total{role="vcpu", cause=~"disk|vmm-lock"}[5m]))
            / on (instance, tenant) group_left
              sum by (instance, tenant) (rate(virtprof_vcpu_seconds_total[5m])) > 0.10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its vCPU time ({{ $labels.cause }})"

      - alert: VirtprofPaused
        expr: |
          virtprof_vm_state{state="paused"} == 1
        for: 15m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} is paused"

      # A disk that is seldom used may be as slow as it likes.
      - alert: VirtprofSlowStorage
        expr: |
          rate(virtprof_storage_latency_seconds_total[5m]) / rate(virtprof_storage_requests_total[5m]) > 0.1
            and rate(virtprof_storage_latency_seconds_total[5m]) > 0.25
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "A {{ $labels.op }} of {{ $labels.disk }} takes {{ $value | humanizeDuration }} in {{ $labels.tenant }} on {{ $labels.instance }}"

      - alert: VirtprofIndirectWork
        expr: |
          rate(virtprof_indirect_cpu_seconds_total[5m]) > 0.5
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.tenant }} costs {{ $labels.instance }} {{ $value | humanizePercentage }} of a CPU in {{ $labels.kind }} work"

      # Any kind of incident, once it has lasted, or kept coming back, for over five minutes.
      - alert: VirtprofIncident
        expr: |
          max by (instance, tenant, code) (virtprof_incident_impact_ratio)
        for: 10m
        labels:
          severity: info
        annotations:
          summary: "{{ $labels.code }} on {{ $labels.instance }}{{ with $labels.tenant }}, for {{ . }}{{ end }}"

      - alert: VirtprofExitStorm
        expr: |
          rate(virtprof_exits_total[5m]) > 2000
            and rate(virtprof_exit_handling_seconds_total[5m]) > 0.10
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.tenant }} on {{ $labels.instance }} makes {{ $value | humanize }} {{ $labels.reason }} exits a second"

      - alert: VirtprofLosingData
        expr: |
          rate(virtprof_quality_total{what=~".*(lost|dropped|without_room|cut_short|throttled).*"}[5m]) > 1
        for: 30m
        labels:
          severity: info
        annotations:
          summary: "virtprof on {{ $labels.instance }} counts {{ $labels.what }}"

      - alert: VirtprofNotCollecting
        expr: |
          up{job="virtprof"} == 0 or rate(virtprof_observed_seconds_total[5m]) < 0.5
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: "virtprof on {{ $labels.instance }} is down or stuck"
