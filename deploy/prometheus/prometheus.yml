global:
  scrape_interval: 15s
  evaluation_interval: 15s

rule_files:
  - alerts.yml

scrape_configs:
  # List every replica: each counts only its own work.
  - job_name: stopline
    static_configs:
      - targets: ["gateway:7867"]
