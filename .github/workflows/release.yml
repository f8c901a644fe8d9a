name: release
on:
  push: { tags: ["v*"] }
permissions: { contents: read }
jobs:
  build:
    strategy:
      matrix:
        include:
          - { target: x86_64-unknown-linux-musl, runner: ubuntu-24.04 }
          - { target: aarch64-unknown-linux-musl, runner: ubuntu-24.04-arm }
          - { target: x86_64-apple-darwin, runner: macos-26 }
          - { target: aarch64-apple-darwin, runner: macos-26 }
    runs-on: ${{ matrix.runner }}
    env: { TARGET: "${{ matrix.target }}" }
    steps:
      - uses: actions/checkout@v5
      - if: runner.os == 'Linux'
        run: |
          sudo apt-get update -qq
          sudo apt-get install -qq musl-tools
          echo CC=musl-gcc >>"$GITHUB_ENV"
      # The Intel binary is built on arm64, and plays the tour through Rosetta.
      - if: matrix.target == 'x86_64-apple-darwin'
        run: softwareupdate --install-rosetta --agree-to-license
      - run: rustup toolchain install stable --profile minimal --target "$TARGET"
      - run: .github/package.sh "$TARGET" dist
      - uses: actions/upload-artifact@v4
        with: { name: "${{ matrix.target }}", path: dist }
  publish:
    needs: build
    runs-on: ubuntu-24.04
    permissions: { contents: write }
    steps:
      - uses: actions/download-artifact@v5
        with: { merge-multiple: true }
      - run: |
          sha256sum kittyclaw-*.tar.gz >SHA256SUMS
          gh release create "$GITHUB_REF_NAME" --verify-tag --generate-notes SHA256SUMS kittyclaw-*.tar.gz
        env: { GH_TOKEN: "${{ github.token }}", GH_REPO: "${{ github.repository }}" }
