name: Set up kittyclaw
description: Installs the released binary after checking its checksum, or else builds it once and caches it.
inputs:
  version:
    description: The tag of the release to download. By default, the ref that the action is used at.
    default: ""
  sha256:
    description: The checksum that the archive must have. By default, the one in the release's SHA256SUMS.
    default: ""
runs:
  using: composite
  steps:
    - id: download
      shell: bash
      run: '"$GITHUB_ACTION_PATH/download.sh" "$RELEASE" "$RUNNER_TEMP/kittyclaw/bin" "$SHA256"'
      env:
        RELEASE: ${{ github.server_url }}/${{ github.action_repository }}/releases/download/${{ inputs.version || github.action_ref }}
        SHA256: ${{ inputs.sha256 }}
    - id: cache
      if: steps.download.outputs.source != ''
      uses: actions/cache/restore@v4
      with:
        path: ${{ runner.temp }}/kittyclaw
        key: kittyclaw-${{ runner.os }}-${{ runner.arch }}-${{ steps.download.outputs.source }}
    - if: steps.download.outputs.source != '' && steps.cache.outputs.cache-hit != 'true'
      shell: bash
      run: cargo install --locked --path "$GITHUB_ACTION_PATH/../../.." --root "$RUNNER_TEMP/kittyclaw"
    # It is saved at once, since a job that fails later would save nothing.
    - if: steps.download.outputs.source != '' && steps.cache.outputs.cache-hit != 'true'
      uses: actions/cache/save@v4
      with:
        path: ${{ runner.temp }}/kittyclaw
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - shell: bash
      run: echo "$RUNNER_TEMP/kittyclaw/bin" >>"$GITHUB_PATH"
