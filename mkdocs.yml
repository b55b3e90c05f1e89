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
  - Install: index.md
  - Tutorial: tutorial.md
  - How-to:
      - Which labels do you have?: which-labels.md
      - Make labels: labelling.md
      - Align a knowledge base: distant-supervision.md
      - Audit and clean: audit.md
      - Check a sample: review.md
      - Train: training.md
      - Resume: checkpoints.md
      - Use several processes: several-processes.md
      - Use a model: using-a-model.md
      - Serve: serving.md
      - Share on the Hub: hub.md
      - Reproduce the results: reproducing.md
  - Concepts:
      - The method: method.md
      - Results: results.md
      - Performance: performance.md
      - Noise as anomaly: anomaly-study.md
      - Architecture: architecture.md
  - Reference:
      - Rows and formats: data.md
      - Settings: settings.md
      - Stored files: files.md
      - Scores: scores.md
      - Python API: api.md
