# A whole configuration; or take these two entries into yours.
rule_files:
  - rules.yml

scrape_configs:
  - job_name: lemon-omp
    scrape_interval: 15s
    static_configs:
      - targets: ["127.0.0.1:9464"]
