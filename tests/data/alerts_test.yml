# For `promtool test rules`: each alert fires for one series, and not for the healthy one beside it.
rule_files: [../../examples/monitoring/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'deft_process_requests_total{name="late"}', values: 0+100x70}
      - {series: 'deft_process_deadline_misses_total{name="late"}', values: 0+10x70}
      - {series: 'deft_process_requests_total{name="fine"}', values: 0+100x70}
      - {series: 'deft_process_deadline_misses_total{name="fine"}', values: 0+1x70}
      - {series: 'deft_process_held_seconds_total{name="starved"}', values: 0+59x70}
      - {series: 'deft_process_held_seconds_total{name="fine"}', values: 0+30x70}
      - {series: 'deft_user_reserved_idle_seconds_total{user="away"}', values: 0+60x70}
      - {series: 'deft_user_reserved{user="away"}', values: 1+0x70}
      - {series: 'deft_user_reserved_idle_seconds_total{user="busy"}', values: 0+6x70}
      - {series: 'deft_user_reserved{user="busy"}', values: 1+0x70}
      - {series: 'deft_gpu_outside_processes{gpu_uuid="urgent"}', values: 1+0x70}
      - {series: 'deft_process_priority{gpu_uuid="urgent"}', values: 75+0x70}
      - {series: 'deft_gpu_outside_processes{gpu_uuid="batch"}', values: 1+0x70}
      - {series: 'deft_process_priority{gpu_uuid="batch"}', values: 50+0x70}
      - {series: 'deft_unreadable_files{instance="damaged"}', values: 1+0x70}
      - {series: 'deft_unreadable_files{instance="fine"}', values: 0+0x70}
    promql_expr_test:
      - expr: sum without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 65m
        exp_samples:
          - {labels: '{alertname="DeftDeadlinesMissed",name="late"}', value: 1}
          - {labels: '{alertname="DeftProcessStarved",name="starved"}', value: 1}
          - {labels: '{alertname="DeftReservationIdle",user="away"}', value: 1}
          - {labels: '{alertname="DeftUnscheduledNeighbour",gpu_uuid="urgent"}', value: 1}
          - {labels: '{alertname="DeftTableUnreadable",instance="damaged"}', value: 1}
