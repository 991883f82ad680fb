# Alert rules for gridtide: add this file to `rule_files` in prometheus.yml.
# They use only gauges, so they hold for the daemon and for the metrics file of one-shot runs alike.
groups:
  - name: gridtide
    rules:
      - alert: GridtideDown
        expr: >-
          (max by (cluster) (max_over_time(gridtide_build_info[1d])) unless on (cluster) gridtide_build_info)
          or absent_over_time(gridtide_build_info[1d])
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: gridtide's metrics are missing. While it is down, no node is launched or removed.

      - alert: GridtideNotTicking
        expr: time() - max by (cluster) (gridtide_last_success_timestamp_seconds) > 600
        for: 5m
        labels: { severity: critical }
        annotations:
          summary: gridtide has stopped scaling {{ $labels.cluster }}. Its log says why.

      - alert: GridtideActionsFailing
        expr: max by (cluster) (gridtide_failed_actions) > 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: Actions keep failing in {{ $labels.cluster }}. `gridtide history --last 20` shows which.

      - alert: GridtideHalted
        expr: max by (cluster, reason) (gridtide_needs_attention{reason=~"pool_halted|many_orphans"}) > 0
        labels: { severity: critical }
        annotations:
          summary: "{{ $labels.cluster }} waits for `gridtide resume` ({{ $labels.reason }})."

      - alert: GridtideNeedsAttention
        expr: max by (cluster, reason) (gridtide_needs_attention{reason!~"pool_halted|many_orphans"}) > 0
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} reports {{ $labels.reason }}. `gridtide status` has the details."

      - alert: GridtideMonthlyBudgetNearlySpent
        expr: max by (cluster) (gridtide_spend_this_month / gridtide_budget_per_month) > 0.9
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} has spent {{ $value | humanizePercentage }} of this month's budget."

      - alert: GridtideNothingRuns
        expr: >-
          sum by (cluster) (gridtide_waiting_tasks{cause=~"fits_now|node_booting|node_launching|backing_off|pool_on_trial"}) > 0
          and on (cluster) gridtide_running_tasks == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: Jobs wait for nodes in {{ $labels.cluster }}, and none runs.

      - alert: GridtideJobsCannotRun
        expr: max by (cluster, cause) (gridtide_waiting_tasks{cause=~"no_shape_fits|no_pool|too_wide"}) > 0
        for: 1h
        labels: { severity: info }
        annotations:
          summary: No node can run some jobs in {{ $labels.cluster }} ({{ $labels.cause }}). Try `gridtide explain JOB`.

      - alert: GridtidePayingForNothing
        expr: >-
          sum by (cluster) (gridtide_nodes) > sum by (cluster) (gridtide_pool_min_nodes)
          and on (cluster) gridtide_running_tasks == 0
        for: 2h
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.cluster }} has nodes and runs no job. `gridtide status` says what keeps each."
