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
