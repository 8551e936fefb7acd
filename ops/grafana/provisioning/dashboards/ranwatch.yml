apiVersion: 1
providers:
  - name: ranwatch
    folder: ranwatch
    type: file
    options:
      path: /etc/grafana/dashboards
