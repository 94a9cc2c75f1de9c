# `scripts/docs` builds this. The navigation is the lists in docs/index.md: see scripts/manual/hooks.py.
site_name: flatbatch
site_description: A training-data loader with flat memory and the least CPU per sample
site_dir: build/site
strict: true
hooks: [scripts/manual/hooks.py]
watch: [bindings/python, README.md, CONTRIBUTING.md]
not_in_nav: /repository/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.tabs, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      scheme: default
      primary: black
    - media: "(prefers-color-scheme: dark)"
      scheme: slate
      primary: black
extra_css: [site.css]

markdown_extensions:
  - tables
  - toc:
      permalink: true
      # GitHub's anchors, so that a link works in both places.
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}
  - pymdownx.highlight
  - pymdownx.superfences

plugins:
  - search:
      separator: '[\s\-,:!=\[\]()"`/.]+'
  - mkdocstrings:
      handlers:
        python:
          paths: [bindings/python]
          options:
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            show_bases: false
            show_source: false
            show_signature_annotations: true
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
