site_name: fairjax
site_dir: build/site
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # It would be fetched from another site.
exclude_docs: |
  generate.py
  fields.toml
  __pycache__/
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
extra_css: [manual.css]
hooks: [docs/generate.py]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            heading_level: 3
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            docstring_options: {warnings: false, returns_multiple_items: false, returns_named_value: false}
nav:
  - Contents: index.md
  - Tutorials:
      - tutorials/train.md
      - tutorials/audit.md
      - tutorials/repair.md
  - How-to:
      - how-to/train-on-faces.md
      - how-to/remove-a-bias.md
      - how-to/encoders.md
      - how-to/resume.md
      - how-to/compare.md
      - how-to/scale.md
      - how-to/check-a-gpu.md
      - how-to/own-method.md
      - how-to/building-blocks.md
      - how-to/photographs.md
      - how-to/gate.md
      - how-to/choose-evidence.md
      - how-to/watch.md
      - how-to/explain.md
      - how-to/search.md
      - how-to/probe.md
      - how-to/repair.md
      - how-to/models.md
      - how-to/from-insightface.md
      - how-to/python.md
  - Reference:
      - reference/commands.md
      - reference/configs.md
      - reference/fields.md
      - reference/api.md
      - reference/inputs.md
      - reference/metrics.md
      - reference/formats.md
      - reference/changelog.md
  - Methods:
      - methods/labellessface.md
      - methods/uowreg.md
      - methods/joint.md
      - methods/face-protocols.md
      - methods/intervals.md
      - methods/evidence.md
      - methods/adjusting.md
      - methods/repair.md
  - Results:
      - results/index.md
      - results/faces.md
      - results/uowreg.md
      - results/papers.md
      - results/audit.md
      - results/repair.md
      - results/speed.md
  - development.md
