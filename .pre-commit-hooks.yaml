- id: kittyclaw
  name: kittyclaw queue check
  description: Stop a commit that breaks a post queue. Builds kittyclaw with cargo.
  entry: kittyclaw queue check --staged
  language: rust
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit]
  minimum_pre_commit_version: 3.2.0
- id: kittyclaw-system
  name: kittyclaw queue check
  description: Stop a commit that breaks a post queue. Uses the kittyclaw on PATH.
  entry: kittyclaw queue check --staged
  language: system
  always_run: true
  pass_filenames: false
  stages: [pre-commit, pre-merge-commit]
  minimum_pre_commit_version: 3.2.0
