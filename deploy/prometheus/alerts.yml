# Each alert has a section of its name in docs/runbook.md, and a case in tests/alerts.
# Every dashboard replica reports the same ledger, hence `max`.
groups:
  - name: maculink
    rules:
      - alert: MaculinkServiceDown
        expr: up{job=~".*maculink.*"} == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Prometheus cannot reach {{ $labels.instance }}."
          runbook: docs/runbook.md#maculinkservicedown
      - alert: MaculinkServiceMissing
        expr: >-
          absent(maculink_ready{service="listener"})
          or absent(maculink_ready{service="worker"})
          or absent(maculink_ready{service="results"})
          or absent(maculink_disk_free_bytes)
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: "A service that every scan or alert needs is not running at all."
          runbook: docs/runbook.md#maculinkservicemissing
      - alert: MaculinkNotReady
        expr: max by (service) (maculink_ready) == 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "No {{ $labels.service }} is ready."
          runbook: docs/runbook.md#maculinknotready
      - alert: MaculinkScansWaiting
        expr: max by (stage) (maculink_oldest_open_job_seconds{stage=~"analyse|report"}) > 120
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "A clinic scan has waited over two minutes at the {{ $labels.stage }} stage."
          runbook: docs/runbook.md#maculinkscanswaiting
      - alert: MaculinkDestinationAway
        expr: >-
          max by (destination) (maculink_jobs{reason="destination_away", state=~"queued|running", destination!=""}) > 0
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: "Reports cannot be sent to {{ $labels.destination }}."
          runbook: docs/runbook.md#maculinkdestinationaway
      - alert: MaculinkOutboxStuck
        expr: max by (destination) (maculink_oldest_open_job_seconds{destination!=""}) > 900
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A report has waited over 15 minutes for {{ $labels.destination }}."
          runbook: docs/runbook.md#maculinkoutboxstuck
      - alert: MaculinkSendingStopped
        expr: max(maculink_sending_stopped) == 1
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: "Sending has been switched off for half an hour."
          runbook: docs/runbook.md#maculinksendingstopped
      - alert: MaculinkScansRefused
        expr: sum(increase(maculink_instances_received_total{outcome="refused"}[10m])) > 0
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: "Senders are being told to try again."
          runbook: docs/runbook.md#maculinkscansrefused
      - alert: MaculinkDiskLow
        expr: min(maculink_disk_free_bytes - 5 * maculink_disk_reserve_bytes) < 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The data folder's disk has under five times its reserve left."
          runbook: docs/runbook.md#maculinkdisklow
      - alert: MaculinkWorkParked
        expr: >-
          max by (stage, reason) (maculink_jobs{state="failed", reason=~"keeps_failing|destination_refused|inference_refused"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Work is parked at the {{ $labels.stage }} stage: {{ $labels.reason }}."
          runbook: docs/runbook.md#maculinkworkparked
      - alert: MaculinkScansHeld
        expr: max by (reason) (maculink_jobs{state="held"}) > 0
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "A scan is held for review: {{ $labels.reason }}."
          runbook: docs/runbook.md#maculinkscansheld
      - alert: MaculinkManyScansFail
        expr: >-
          sum(increase(maculink_scans_total{outcome="failed"}[1h])) > 5
          and sum(increase(maculink_scans_total{outcome="failed"}[1h]))
          > 0.25 * sum(increase(maculink_scans_total{outcome=~"done|failed"}[1h]))
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Over a quarter of the last hour's scans could not be analysed."
          runbook: docs/runbook.md#maculinkmanyscansfail
      - alert: MaculinkReportsSlow
        expr: >-
          histogram_quantile(0.95, sum by (le, destination) (rate(maculink_end_to_end_seconds_bucket[30m]))) > 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: "One report in twenty takes over a minute to reach {{ $labels.destination }}."
          runbook: docs/runbook.md#maculinkreportsslow
      - alert: MaculinkTritonFailing
        expr: sum(increase(maculink_triton_inference_request_failure[10m])) > 5
        for: 1m
        labels: { severity: warning }
        annotations:
          summary: "Triton is failing requests."
          runbook: docs/runbook.md#maculinktritonfailing
      - alert: MaculinkNoScans
        expr: time() - max(maculink_last_scan_timestamp_seconds) > 3 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "No scan has arrived for three days."
          runbook: docs/runbook.md#maculinknoscans
      - alert: MaculinkEhrSilent
        expr: >-
          time() - max by (feed) (maculink_last_ehr_timestamp_seconds{feed=~"hl7|fhir_.*"}) > 3 * 86400
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "The {{ $labels.feed }} feed has sent nothing for three days."
          runbook: docs/runbook.md#maculinkehrsilent
      - alert: MaculinkQualityLow
        expr: max(maculink_low_quality_share) > 0.5 and max(maculink_drift_scans) >= 100
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "Over half of the recent scans are of reduced or poor quality."
          runbook: docs/runbook.md#maculinkqualitylow
      - alert: MaculinkFindingsShifted
        expr: >-
          abs(max by (finding, state) (maculink_finding_share)
          - max by (finding, state) (maculink_finding_share offset 2w)) > 0.25
          and on () (max(maculink_drift_scans) >= 100 and max(maculink_drift_scans offset 2w) >= 100)
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The share of {{ $labels.finding }} that is {{ $labels.state }} has moved by over 25 points in two weeks."
          runbook: docs/runbook.md#maculinkfindingsshifted
      - alert: MaculinkNotAssessedRose
        expr: >-
          max by (entry) (maculink_not_assessed_share)
          - max by (entry) (maculink_not_assessed_share offset 2w) > 0.25
          and on () max(maculink_drift_scans) >= 100
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.entry }} is not assessed far more often than two weeks ago."
          runbook: docs/runbook.md#maculinknotassessedrose
      - alert: MaculinkForecastOff
        expr: >-
          (max(maculink_forecast_error_letters) > 7 or max(maculink_forecast_coverage) < 0.7)
          and max(maculink_forecasts_scored) >= 200
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: "The acuity forecast is missing by more than it should."
          runbook: docs/runbook.md#maculinkforecastoff
