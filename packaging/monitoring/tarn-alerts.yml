# Prometheus alert rules for tarn. They expect the scrape job to be called "tarn".
# docs/operations.md says what to do about each.
groups:
  - name: tarn
    rules:
      - alert: TarnDown
        expr: up{job="tarn"} == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Prometheus cannot scrape {{ $labels.instance }}."
      - alert: TarnRestarting
        expr: changes(process_start_time_seconds{job="tarn"}[30m]) > 2
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} has started three times in half an hour."
      - alert: TarnProducersRefused
        expr: rate(tarn_stream_refusals_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "Producers are being refused."
      - alert: TarnDiskLow
        expr: tarn_journal_free_bytes < 2 * 2^30 or predict_linear(tarn_journal_free_bytes[1h], 4 * 3600) < 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The data folder's disk is nearly full, or will be in four hours."
      - alert: TarnStoreDown
        expr: tarn_storage_answering == 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The object store does not answer."
      - alert: TarnOffloadFailing
        expr: tarn_offload_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The journal needs room, and cannot move records to the store."
      - alert: TarnTableFailing
        expr: tarn_table_failing == 1
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.topic }} cannot commit."
      - alert: TarnTableStale
        expr: tarn_table_commit_lag_seconds > 900
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} has records of over 15 minutes that are not in lake."
      - alert: TarnWriterBehind
        expr: tarn_table_lag_seconds > 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The writer of {{ $labels.topic }} is over a minute behind, and live reads wait for it."
      - alert: TarnDeadLetters
        expr: >-
          increase(tarn_table_dead_letters_total[15m]) > 0
          or (tarn_table_dead_letters_total > 0 unless tarn_table_dead_letters_total offset 15m
          and on (instance) tarn_tables offset 15m)
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.topic }} has new dead letters: {{ $labels.reason }}."
      - alert: TarnJobFailing
        expr: tarn_job_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} fails or is blocked."
      - alert: TarnJobBehind
        expr: tarn_job_lag_seconds > 3600
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "Job {{ $labels.name }} has had work for over an hour."
      - alert: TarnCheckHolding
        expr: tarn_check_holding > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "Check {{ $labels.name }} holds back the readiness of {{ $labels.topic }}."
      - alert: TarnGroupBehind
        expr: tarn_group_lag_records > 10000 and deriv(tarn_group_lag_records[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Group {{ $labels.group }} falls further behind on {{ $labels.topic }}."
      - alert: TarnWorkersDying
        expr: >-
          sum without (reason) (increase(tarn_worker_exits_total{reason=~"crash|memory"}[15m])) > 3
          or increase(tarn_background_failures_total[15m]) > 3
        labels: {severity: warning}
        annotations:
          summary: "Workers crash or pass their memory limit."
      - alert: TarnQueriesWaiting
        expr: tarn_worker_queue > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "Queries wait for a worker."
      - alert: TarnThreadsBusy
        expr: >-
          rate(tarn_executor_busy_seconds_total{executor=~"loop|compute"}[5m]) / tarn_executor_threads > 0.9
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.executor }} threads are over 90% busy."
      - alert: TarnLiveBudgetLow
        expr: tarn_live_bytes / tarn_live_budget_bytes > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The files of live reads near their budget, past which reads get 503."
      - alert: TarnConnectionsHigh
        expr: >-
          tarn_kafka_connections / tarn_kafka_max_connections > 0.8
          or tarn_http_connections / tarn_http_max_connections > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A port has over 80% of its connections."
      - alert: TarnFileHandlesHigh
        expr: process_open_fds{job="tarn"} / process_max_fds > 0.8
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The node has over 80% of its file handles."
      - alert: TarnClientsThrottled
        expr: rate(tarn_kafka_throttled_total[5m]) > 0 or rate(tarn_http_requests_total{code="429"}[5m]) > 0
        for: 15m
        labels: {severity: info}
        annotations:
          summary: "A client keeps passing its rate, or giving a wrong password."
      - alert: TarnCertificateExpiring
        expr: tarn_tls_certificate_expiry_seconds - time() < 14 * 86400
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The certificate expires within two weeks."
