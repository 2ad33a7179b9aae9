site_name: rbfit
strict: true
validation:
  anchors: warn
  omitted_files: warn
nav:
  - First steps: index.md
  - Coming from scikit-learn: from-scikit-learn.md
  - The default model: default-model.md
  - Is the model any good?: judging.md
  - Large data: large-data.md
  - Small models: small-models.md
  - Gallery: gallery.md
  - Command line: command-line.md
  - Tables and files: files.md
  - Python API: api.md
  - Limits: limits.md
  - How it works: methods.md
  - Model file: model-file.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions:
  - tables
