site_name: hf_sslre
theme: readthedocs
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            filters: ["!^_"]
            docstring_options: { warnings: false }
nav:
  - Quick start: index.md
  - Your data: data.md
  - Distant supervision: distant-supervision.md
  - Training: training.md
  - Checkpoints: checkpoints.md
  - Several processes: several-processes.md
  - Auditing labels: audit.md
  - Checking a sample: review.md
  - Using a model: using-a-model.md
  - The Hub: hub.md
  - Scores: scores.md
  - The method: method.md
  - Results: results.md
  - Performance: performance.md
  - The anomaly study: anomaly-study.md
  - Reproducing: reproducing.md
  - API reference: api.md
  - Architecture: architecture.md
