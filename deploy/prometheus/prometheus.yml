global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List every replica: each counts only its own work.
  - job_name: stopline
    # The series that name callers need STOPLINE_READ_TOKEN. The alerts and the dashboard do without them.
    # authorization: {credentials_file: /etc/prometheus/stopline-read.token}
    static_configs:
      - targets: ["gateway:7867"]
