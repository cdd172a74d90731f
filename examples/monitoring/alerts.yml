# Prometheus alert rules for `deft metrics --listen`. Add this file to rule_files.
groups:
  - name: deft
    rules:
      - alert: DeftDeadlinesMissed
        expr: rate(deft_process_deadline_misses_total[5m]) / rate(deft_process_requests_total[5m]) > 0.05
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} misses {{ $value | humanizePercentage }} of its deadlines; see deft status"

      - alert: DeftProcessStarved
        expr: rate(deft_process_held_seconds_total[5m]) > 0.95
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.name }} is held nearly all the time; raise its DEFT_MIN_SHARE, or move it"

      - alert: DeftReservationIdle
        expr: rate(deft_user_reserved_idle_seconds_total[30m]) > 0.95 and deft_user_reserved
        for: 30m
        labels: {severity: info}
        annotations:
          summary: "{{ $labels.user }} holds a GPU without using it; see deft gpus"

      - alert: DeftUnscheduledNeighbour
        expr: deft_gpu_outside_processes > 0 and on (instance, gpu_uuid) deft_process_priority > 50
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A process without Deft shares a GPU with an urgent one; see deft top"

      - alert: DeftTableUnreadable
        expr: deft_unreadable_files > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "A table cannot be read, so priorities may not hold; run deft doctor"
