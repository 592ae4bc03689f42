# Copy this to .github/workflows/ in the repository that holds your manifests. It expects:
# - a kustomization in the folder of MANIFESTS;
# - the variable FLEET_OPERATOR_REPOSITORY, a Git URL of the operator, and FLEET_OPERATOR_REVISION, the commit that you run;
# - the variables FLEET_MANAGEMENT_BASE_URL and FLEET_MANAGEMENT_USERNAME;
# - the secret FLEET_READ_TOKEN, with fleet-management:read only;
# - the secret FLEET_KUBECONFIG, of an account that has the ClusterRole <release>-planner.
name: Fleet
on:
  pull_request:
    types: [opened, synchronize, reopened, labeled, unlabeled]
permissions:
  contents: read
concurrency:
  group: fleet-${{ github.event.pull_request.number }}
  cancel-in-progress: true
defaults:
  run:
    shell: bash
env:
  MANIFESTS: telemetry
  CONTROLLER_NAMESPACE: fleet-system
  # Every object that the folder lacks counts as deleted. If others have objects in the cluster too, list your own
  # namespaces here, with commas. The plan then sees no object outside them.
  OWN_NAMESPACES: ""
jobs:
  review:
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      pull-requests: write
      security-events: write
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - id: tools
        uses: actions/cache@v4
        with:
          path: ~/fleet-tools
          key: fleet-tools-${{ vars.FLEET_OPERATOR_REVISION }}
      - name: Build the tools
        if: steps.tools.outputs.cache-hit != 'true'
        env:
          REPOSITORY: ${{ vars.FLEET_OPERATOR_REPOSITORY }}
          REVISION: ${{ vars.FLEET_OPERATOR_REVISION }}
        run: cargo install --locked --root ~/fleet-tools --git "$REPOSITORY" --rev "$REVISION" fleet-webhook fleet-controller
      - name: Render
        run: |
          echo "$HOME/fleet-tools/bin" >> "$GITHUB_PATH"
          kubectl kustomize "$MANIFESTS" > "$RUNNER_TEMP/rendered.yaml"

      # The files give findings their places in the pull request. What is rendered is what the cluster will judge.
      - name: Lint
        run: |
          fleet-webhook lint --format sarif --rule alloy-empty=off "$MANIFESTS" > "$RUNNER_TEMP/findings.sarif" || true
          fleet-webhook lint "$RUNNER_TEMP/rendered.yaml"
      - name: Upload the findings
        if: ${{ !cancelled() }}
        uses: github/codeql-action/upload-sarif@v4
        with:
          sarif_file: ${{ runner.temp }}/findings.sarif

      # A pull request from a fork gets no secrets, so this fails for it, and no unplanned change looks checked.
      - name: Plan
        env:
          FLEET_MANAGEMENT_BASE_URL: ${{ vars.FLEET_MANAGEMENT_BASE_URL }}
          FLEET_MANAGEMENT_USERNAME: ${{ vars.FLEET_MANAGEMENT_USERNAME }}
          FLEET_MANAGEMENT_PASSWORD: ${{ secrets.FLEET_READ_TOKEN }}
          KUBECONFIG_TEXT: ${{ secrets.FLEET_KUBECONFIG }}
          # A reviewer accepts that collectors lose a pipeline by setting this label.
          MAX_LOSE: ${{ contains(github.event.pull_request.labels.*.name, 'accept-loss') && 1000000 || 0 }}
        run: |
          printf '%s' "$KUBECONFIG_TEXT" > "$RUNNER_TEMP/kubeconfig"
          fleet-controller plan --kubeconfig "$RUNNER_TEMP/kubeconfig" --check --max-lose "$MAX_LOSE" --prune \
            --controller-namespace "$CONTROLLER_NAMESPACE" ${OWN_NAMESPACES:+"--watch-namespace=$OWN_NAMESPACES"} \
            --format markdown -f "$RUNNER_TEMP/rendered.yaml" > "$RUNNER_TEMP/plan.md"
      - name: Comment
        if: ${{ !cancelled() }}
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        run: |
          # An earlier comment must not stand for a plan that could not be made.
          if [[ ! -s "$RUNNER_TEMP/plan.md" ]]; then
            echo "### Fleet plan: none could be made. The job's log says why." > "$RUNNER_TEMP/plan.md"
          fi
          gh pr comment "$PULL_REQUEST" --edit-last --create-if-none --body-file "$RUNNER_TEMP/plan.md"
