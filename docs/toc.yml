root: README
subtrees:
  - caption: Use
    entries:
      - file: docs/guide
      - file: docs/cookbook
      - file: docs/learners
      - file: docs/frameworks
      - file: docs/checking
      - file: docs/checkpoints
  - caption: Notebooks
    entries:
      - glob: notebooks/*
  - caption: Reference
    entries:
      - file: docs/api
      - file: docs/accuracy
      - file: docs/performance
      - file: docs/atoms
      - file: docs/limits
      - file: CHANGELOG
  - caption: Inside
    entries:
      - file: docs/solver
      - file: docs/architecture
      - file: CONTRIBUTING
