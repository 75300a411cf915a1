rule_files: [../../packaging/prometheus/alerts.yml]
evaluation_interval: 1m
tests:
  # A first crash, whose series is born at 1.
  - interval: 1m
    input_series:
      - {series: 'corecatch_registered{instance="a"}', values: 1x60}
      - {series: 'corecatch_crashes_total{instance="a",program="db",outcome="truncated"}', values: _x20 1x40}
    promql_expr_test:
      - {expr: 'ALERTS', eval_time: 19m, exp_samples: []}
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CorecatchCrash"}', value: 1}
          - {labels: '{alertname="CorecatchCoreLost"}', value: 1}
      - {expr: 'ALERTS', eval_time: 50m, exp_samples: []}

  # An OOM kill is no crash.
  - interval: 1m
    input_series:
      - {series: 'corecatch_registered{instance="a"}', values: 1x60}
      - {series: 'corecatch_oom_kills_total{instance="a",service="db"}', values: _x20 1x40}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CorecatchOOMKill"}', value: 1}
      - {expr: 'ALERTS', eval_time: 50m, exp_samples: []}

  # Old crashes on a node that is newly scraped are no news.
  - interval: 1m
    input_series:
      - {series: 'corecatch_registered{instance="a"}', values: _x20 1x40}
      - {series: 'corecatch_crashes_total{instance="a",program="db",outcome="failed"}', values: _x20 9x40}
    promql_expr_test:
      - {expr: 'ALERTS', eval_time: 25m, exp_samples: []}

  - interval: 1m
    input_series:
      - {series: 'corecatch_crashes_total{instance="a",program="db",outcome="stacks"}', values: 0+1x130}
      - {series: 'corecatch_registered{instance="a"}', values: 0x130}
      - {series: 'corecatch_store_room_bytes{instance="a"}', values: 1000x130}
      - {series: 'corecatch_uploads_pending{instance="a"}', values: 1x130}
      - {series: 'corecatch_hooks_pending{instance="a"}', values: 0x130}
    promql_expr_test:
      - expr: 'count by (alertname) (ALERTS{alertstate="firing"})'
        eval_time: 125m
        exp_samples:
          - {labels: '{alertname="CorecatchCrash"}', value: 1}
          - {labels: '{alertname="CorecatchCrashLoop"}', value: 1}
          - {labels: '{alertname="CorecatchNotRegistered"}', value: 1}
          - {labels: '{alertname="CorecatchStoreLow"}', value: 1}
          - {labels: '{alertname="CorecatchDeliveryStuck"}', value: 1}

  # Two services that share an interpreter are told apart, and a hook that falls behind is news.
  - interval: 1m
    input_series:
      - {series: 'corecatch_registered{instance="a"}', values: 1x60}
      - {series: 'corecatch_crashes_total{instance="a",service="bill",program="python3"}', values: 0+1x60}
      - {series: 'corecatch_crashes_total{instance="a",service="mail",program="python3"}', values: _x20 1x40}
      - {series: 'corecatch_hooks_skipped_total{instance="a",hook="page"}', values: _x20 7x40}
    promql_expr_test:
      - expr: 'count by (alertname, service) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CorecatchCrash",service="bill"}', value: 1}
          - {labels: '{alertname="CorecatchCrash",service="mail"}', value: 1}
          - {labels: '{alertname="CorecatchCrashLoop",service="bill"}', value: 1}
          - {labels: '{alertname="CorecatchHooksSkipped"}', value: 1}

  # A bug that is new or has come back is news, and a repeat is not.
  - interval: 1m
    input_series:
      - {series: 'corecatch_registered{instance="a"}', values: 1x60}
      - {series: 'corecatch_novelty_total{instance="a",service="bill",novelty="new"}', values: 1x60}
      - {series: 'corecatch_novelty_total{instance="a",service="bill",novelty="repeat"}', values: 0+1x60}
      - {series: 'corecatch_novelty_total{instance="a",service="mail",novelty="new"}', values: 1x20 2x40}
      - {series: 'corecatch_novelty_total{instance="a",service="shop",novelty="regressed"}', values: _x20 1x40}
    promql_expr_test:
      - expr: 'count by (alertname, service) (ALERTS{alertstate="firing"})'
        eval_time: 25m
        exp_samples:
          - {labels: '{alertname="CorecatchNewBug",service="mail"}', value: 1}
          - {labels: '{alertname="CorecatchNewBug",service="shop"}', value: 1}
