global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - rules.yml

alerting:
  alertmanagers:
    - static_configs:
        - targets: [alertmanager:9093]

scrape_configs:
  # The name has one address for each replica, so workers are found as they are scaled.
  - job_name: ranwatch-worker
    dns_sd_configs:
      - names: [worker]
        type: A
        port: 8000
        refresh_interval: 15s

  - job_name: ranwatch-console
    static_configs:
      - targets: [console:8080]
