site_name: llm-corpora
site_description: From raw text to a training batch
strict: true

theme:
  name: material
  font: false  # so that a page asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]
  palette:
    - media: "(prefers-color-scheme: light)"
      primary: teal
    - media: "(prefers-color-scheme: dark)"
      primary: teal
      scheme: slate

extra_css: [wide.css]
plugins: [search]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true
      toc_depth: 3

validation:
  omitted_files: warn
  anchors: warn
  unrecognized_links: warn

nav:
  - Home: index.md
  - Guides:
      - guides/redpajama.md
      - guides/own-data.md
      - guides/s3.md
      - guides/cleaning.md
      - guides/deduplicating.md
      - guides/choosing-filters.md
      - guides/own-step.md
      - guides/building.md
      - guides/slurm.md
      - guides/training.md
      - guides/retokenizing.md
      - guides/conversations.md
      - guides/coconut.md
      - guides/publishing.md
      - guides/examples.md
  - Reference:
      - reference/concepts.md
      - reference/options.md
      - reference/commands.md
      - reference/python.md
      - reference/files.md
      - reference/corpora.md
      - reference/rules.md
      - reference/signals.md
      - reference/deduplication.md
      - reference/tokenizing.md
      - reference/dataloaders.md
      - reference/builds.md
      - reference/token-loader.md
      - reference/token-files.md
      - reference/prompts.md
      - reference/multiple-choice.md
      - reference/coconut.md
      - reference/coming-from.md
  - Stored formats:
      - reference/formats/build.md
      - reference/formats/drop-list.md
      - reference/formats/report.md
      - reference/formats/loader-states.md
  - The project:
      - speed.md
      - architecture.md
