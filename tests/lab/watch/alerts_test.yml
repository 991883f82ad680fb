# For `promtool test rules`. In each test the cluster `ill` must alert, and `well` must not.
rule_files: [../../../deploy/prometheus/alerts.yml]

tests:
  - name: one of two daemons goes away
    interval: 1m
    input_series:
      - { series: 'gridtide_build_info{cluster="ill"}', values: 1x10 stale }
      - { series: 'gridtide_build_info{cluster="well"}', values: 1x30 }
    promql_expr_test:
      - { expr: 'ALERTS{alertstate="firing"}', eval_time: 14m, exp_samples: [] }
      - expr: &firing max without (alertstate, severity) (ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="GridtideDown", cluster="ill"}', value: 1 }]

  - name: nothing was ever scraped
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [{ labels: '{alertname="GridtideDown"}', value: 1 }] }

  - name: ticks stop succeeding
    interval: 1m
    input_series:
      - &up { series: 'gridtide_build_info{cluster="well"}', values: 1x200 }
      - { series: 'gridtide_last_success_timestamp_seconds{cluster="ill"}', values: 0+60x5 300x30 }
      - { series: 'gridtide_last_success_timestamp_seconds{cluster="well"}', values: 0+60x35 }
    promql_expr_test:
      - { expr: *firing, eval_time: 18m, exp_samples: [] }
      - expr: *firing
        eval_time: 25m
        exp_samples: [{ labels: '{alertname="GridtideNotTicking", cluster="ill"}', value: 1 }]

  - name: actions fail again and again, not just once
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_failed_actions{cluster="ill"}', values: 2x20 }
      - { series: 'gridtide_failed_actions{cluster="well"}', values: 1x8 0 1x10 }
    promql_expr_test:
      - expr: *firing
        eval_time: 18m
        exp_samples: [{ labels: '{alertname="GridtideActionsFailing", cluster="ill"}', value: 1 }]

  - name: a halt alerts at once, and a quarantine after a while
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_needs_attention{cluster="ill", reason="pool_halted"}', values: 1x10 }
      - { series: 'gridtide_needs_attention{cluster="ill", reason="host_quarantined"}', values: 2x10 }
      - { series: 'gridtide_needs_attention{cluster="well", reason="launch_refused"}', values: 1x2 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [&halted { labels: '{alertname="GridtideHalted", cluster="ill", reason="pool_halted"}', value: 1 }]
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - *halted
          - { labels: '{alertname="GridtideNeedsAttention", cluster="ill", reason="host_quarantined"}', value: 1 }

  - name: the month's budget runs out
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_spend_this_month{cluster="ill"}', values: 950x5 }
      - { series: 'gridtide_budget_per_month{cluster="ill"}', values: 1000x5 }
      - { series: 'gridtide_spend_this_month{cluster="well"}', values: 850x5 }
      - { series: 'gridtide_budget_per_month{cluster="well"}', values: 1000x5 }
      - { series: 'gridtide_spend_this_month{cluster="unlimited"}', values: 9999x5 }
    alert_rule_test:
      - alertname: GridtideMonthlyBudgetNearlySpent
        eval_time: 2m
        exp_alerts:
          - exp_labels: { cluster: ill, severity: warning }
            exp_annotations: { summary: ill has spent 95% of this month's budget. }

  - name: nodes boot and boot, and nothing runs
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_waiting_tasks{cluster="ill", cause="node_booting"}', values: 4x40 }
      - { series: 'gridtide_running_tasks{cluster="ill"}', values: 0x40 }
      - { series: 'gridtide_waiting_tasks{cluster="well", cause="node_booting"}', values: 4x40 }
      - { series: 'gridtide_running_tasks{cluster="well"}', values: 0x4 8x35 }
    promql_expr_test:
      - expr: *firing
        eval_time: 35m
        exp_samples: [{ labels: '{alertname="GridtideNothingRuns", cluster="ill"}', value: 1 }]

  - name: a job fits no shape, unlike one that is only held
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_waiting_tasks{cluster="ill", cause="no_shape_fits"}', values: 1x70 }
      - { series: 'gridtide_waiting_tasks{cluster="well", cause="no_shape_fits"}', values: 0x70 }
      - { series: 'gridtide_waiting_tasks{cluster="well", cause="held"}', values: 9x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 65m
        exp_samples: [{ labels: '{alertname="GridtideJobsCannotRun", cluster="ill", cause="no_shape_fits"}', value: 1 }]

  - name: idle nodes stay, beyond min_nodes
    interval: 1m
    input_series:
      - *up
      - { series: 'gridtide_nodes{cluster="ill", pool="a", stage="ready"}', values: 3x130 }
      - { series: 'gridtide_pool_min_nodes{cluster="ill", pool="a"}', values: 2x130 }
      - { series: 'gridtide_running_tasks{cluster="ill"}', values: 0x130 }
      - { series: 'gridtide_nodes{cluster="well", pool="a", stage="ready"}', values: 2x130 }
      - { series: 'gridtide_pool_min_nodes{cluster="well", pool="a"}', values: 2x130 }
      - { series: 'gridtide_running_tasks{cluster="well"}', values: 0x130 }
    promql_expr_test:
      - { expr: *firing, eval_time: 110m, exp_samples: [] }
      - expr: *firing
        eval_time: 125m
        exp_samples: [{ labels: '{alertname="GridtidePayingForNothing", cluster="ill"}', value: 1 }]
