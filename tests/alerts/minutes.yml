# promtool test rules FILE. Each alert fires, and then clears.
rule_files: [../../deploy/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  - interval: 1m
    input_series:
      - { series: 'up{job="maculink"}', values: 0x9 1x9 }
    promql_expr_test:
      - expr: &ServiceDown 'count(ALERTS{alertname="MaculinkServiceDown", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ServiceDown, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_ready{service="listener"}', values: 1x19 }
      - { series: 'maculink_ready{service="results"}', values: 1x19 }
      - { series: 'maculink_disk_free_bytes', values: 1x19 }
      - { series: 'maculink_ready{service="worker"}', values: _x10 1x9 }
    promql_expr_test:
      - expr: &ServiceMissing 'count(ALERTS{alertname="MaculinkServiceMissing", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ServiceMissing, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_ready{service="worker", instance="a"}', values: 0x19 }
      - { series: 'maculink_ready{service="worker", instance="b"}', values: 0x9 1x9 }
    promql_expr_test:
      - expr: &NotReady 'count(ALERTS{alertname="MaculinkNotReady", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *NotReady, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_oldest_open_job_seconds{stage="analyse"}', values: 0+60x9 5x9 }
    promql_expr_test:
      - expr: &ScansWaiting 'count(ALERTS{alertname="MaculinkScansWaiting", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ScansWaiting, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_jobs{reason="destination_away", state="queued", destination="pacs"}', values: 3x9 stale }
    promql_expr_test:
      - expr: &DestinationAway 'count(ALERTS{alertname="MaculinkDestinationAway", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *DestinationAway, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_oldest_open_job_seconds{stage="deliver", destination="pacs"}', values: 800+60x9 0x9 }
    promql_expr_test:
      - expr: &OutboxStuck 'count(ALERTS{alertname="MaculinkOutboxStuck", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *OutboxStuck, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_sending_stopped', values: 1x39 0x9 }
    promql_expr_test:
      - expr: &SendingStopped 'count(ALERTS{alertname="MaculinkSendingStopped", alertstate="firing"})'
        eval_time: 35m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *SendingStopped, eval_time: 45m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_instances_received_total{outcome="refused"}', values: 0+1x9 9x19 }
    promql_expr_test:
      - expr: &ScansRefused 'count(ALERTS{alertname="MaculinkScansRefused", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ScansRefused, eval_time: 25m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_disk_free_bytes', values: 9x9 11x9 }
      - { series: 'maculink_disk_reserve_bytes', values: 2x19 }
    promql_expr_test:
      - expr: &DiskLow 'count(ALERTS{alertname="MaculinkDiskLow", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *DiskLow, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_jobs{stage="analyse", state="failed", reason="keeps_failing"}', values: 1x9 stale }
      - { series: 'maculink_jobs{stage="analyse", state="failed", reason="no_retina"}', values: 1x19 }
    promql_expr_test:
      - expr: &WorkParked 'count(ALERTS{alertname="MaculinkWorkParked", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *WorkParked, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_jobs{state="held", reason="same_uid_other_pixels"}', values: 1x9 stale }
    promql_expr_test:
      - expr: &ScansHeld 'count(ALERTS{alertname="MaculinkScansHeld", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ScansHeld, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_scans_total{outcome="failed"}', values: 0+1x99 }
      - { series: 'maculink_scans_total{outcome="done"}', values: 0+1x29 40+10x69 }
    promql_expr_test:
      - expr: &ManyScansFail 'count(ALERTS{alertname="MaculinkManyScansFail", alertstate="firing"})'
        eval_time: 25m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ManyScansFail, eval_time: 95m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_end_to_end_seconds_bucket{destination="pacs", le="60"}', values: 0x29 1+1x49 }
      - { series: 'maculink_end_to_end_seconds_bucket{destination="pacs", le="300"}', values: 0+1x79 }
      - { series: 'maculink_end_to_end_seconds_bucket{destination="pacs", le="+Inf"}', values: 0+1x79 }
    promql_expr_test:
      - expr: &ReportsSlow 'count(ALERTS{alertname="MaculinkReportsSlow", alertstate="firing"})'
        eval_time: 25m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ReportsSlow, eval_time: 75m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_triton_inference_request_failure', values: 0+2x9 18x19 }
    promql_expr_test:
      - expr: &TritonFailing 'count(ALERTS{alertname="MaculinkTritonFailing", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *TritonFailing, eval_time: 25m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_last_scan_timestamp_seconds', values: -300000+0x9 600x9 }
    promql_expr_test:
      - expr: &NoScans 'count(ALERTS{alertname="MaculinkNoScans", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *NoScans, eval_time: 15m, exp_samples: [] }
  - interval: 1m
    input_series:
      - { series: 'maculink_last_ehr_timestamp_seconds{feed="hl7"}', values: -300000+0x9 600x9 }
      - { series: 'maculink_last_ehr_timestamp_seconds{feed="import"}', values: -300000+0x19 }
    promql_expr_test:
      - expr: &EhrSilent 'count(ALERTS{alertname="MaculinkEhrSilent", alertstate="firing"})'
        eval_time: 8m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *EhrSilent, eval_time: 15m, exp_samples: [] }
  - interval: 5m
    input_series:
      - { series: 'maculink_low_quality_share', values: 0.6x19 0.2x9 }
      - { series: 'maculink_drift_scans', values: 200x29 }
    promql_expr_test:
      - expr: &QualityLow 'count(ALERTS{alertname="MaculinkQualityLow", alertstate="firing"})'
        eval_time: 90m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *QualityLow, eval_time: 120m, exp_samples: [] }
  - interval: 5m
    input_series:
      - { series: 'maculink_forecast_error_letters', values: 5x29 }
      - { series: 'maculink_forecast_coverage', values: 0.6x19 0.8x9 }
      - { series: 'maculink_forecasts_scored', values: 300x29 }
    promql_expr_test:
      - expr: &ForecastOff 'count(ALERTS{alertname="MaculinkForecastOff", alertstate="firing"})'
        eval_time: 90m
        exp_samples: [{ labels: '{}', value: 1 }]
      - { expr: *ForecastOff, eval_time: 120m, exp_samples: [] }
