name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
  packages: write
jobs:
  # Each architecture builds on a runner of its own, because Rust under emulation takes hours.
  image:
    strategy:
      matrix:
        binary: [webhook, controller]
        arch: [amd64, arm64]
    runs-on: ${{ matrix.arch == 'arm64' && 'ubuntu-24.04-arm' || 'ubuntu-24.04' }}
    env:
      BINARY: ${{ matrix.binary }}
      ARCH: ${{ matrix.arch }}
    steps:
      - uses: actions/checkout@v4
      - uses: docker/setup-buildx-action@v3
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - run: >-
          docker buildx build --push --sbom=true -f "Dockerfile.$BINARY"
          -t "ghcr.io/${GITHUB_REPOSITORY_OWNER,,}/fleet-$BINARY:${GITHUB_REF_NAME#v}-$ARCH" .
  publish:
    needs: image
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v4
      - uses: docker/login-action@v3
        with: {registry: ghcr.io, username: "${{ github.actor }}", password: "${{ github.token }}"}
      - run: |
          home="ghcr.io/${GITHUB_REPOSITORY_OWNER,,}" version="${GITHUB_REF_NAME#v}"
          for image in "$home/fleet-webhook:$version" "$home/fleet-controller:$version"; do
            docker buildx imagetools create -t "$image" "$image-amd64" "$image-arm64"
          done
          sed -i "s|repository: fleet-|repository: $home/fleet-|" deploy/chart/values.yaml
          if helm show chart "oci://$home/charts/fleet-management-operator" --version "$version" > /dev/null 2>&1; then
            echo "chart $version is published already" >&2
            exit 1
          fi
          helm package deploy/chart --version "$version" --app-version "$version"
          helm push fleet-management-operator-*.tgz "oci://$home/charts"
