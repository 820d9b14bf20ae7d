# promtool test rules FILE. Each alert fires, and then clears.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1h
tests:
  - interval: 1h
    input_series:
      - { series: 'maculink_finding_share{finding="irf", state="found"}', values: 0.2x335 0.6x4 0.3x4 }
      - { series: 'maculink_drift_scans', values: 200x345 }
    promql_expr_test:
      - expr: &FindingsShifted 'count(ALERTS{alertname="MaculinkFindingsShifted", alertstate="firing"})'
        eval_time: 339h
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *FindingsShifted, eval_time: 344h, exp_samples: [] }
  - interval: 1h
    input_series:
      - { series: 'maculink_not_assessed_share{entry="ga_area"}', values: 0.1x335 0.6x4 0.2x4 }
      - { series: 'maculink_drift_scans', values: 200x345 }
    promql_expr_test:
      - expr: &NotAssessedRose 'count(ALERTS{alertname="MaculinkNotAssessedRose", alertstate="firing"})'
        eval_time: 339h
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *NotAssessedRose, eval_time: 344h, exp_samples: [] }
