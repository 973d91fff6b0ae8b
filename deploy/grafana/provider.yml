apiVersion: 1
providers:
  - name: chartstream
    type: file
    options:
      path: /etc/grafana/dashboards
