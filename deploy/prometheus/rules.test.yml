# promtool test rules rules.test.yml: each alert is quiet at first, and fires later.
rule_files:
  - rules.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'lemon_omp_cost_microdollars_total{instance="a",provider="p",model="m"}', values: 0+100000x120}
    promql_expr_test:
      - expr: round(model:lemon_omp_cost_dollars:increase1h, 0.01)
        eval_time: 90m
        exp_samples: [{labels: '{instance="a",provider="p",model="m"}', value: 6}]

  - interval: 1m
    input_series:
      - {series: 'up{job="lemon-omp",instance="a"}', values: 0x60}
    alert_rule_test:
      - {alertname: LemonOmpDown, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpDown
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical, job: lemon-omp}
            exp_annotations: {summary: "The daemon does not answer scrapes."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_workers_stalled{instance="a"}', values: 1x60}
    alert_rule_test:
      - {alertname: LemonOmpWorkerStalled, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpWorkerStalled
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "A worker's model has gone silent; `lemon-omp list` shows which."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_approvals_pending{instance="a"}', values: 1x60}
    alert_rule_test:
      - {alertname: LemonOmpApprovalWaiting, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpApprovalWaiting
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "A tool call waits for a person; see `lemon-omp approvals`."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_budget_used_ratio{instance="a"}', values: 0.5x5 0.9x55}
    alert_rule_test:
      - {alertname: LemonOmpBudgetNearlySpent, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpBudgetNearlySpent
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Over 80% of a daily cost limit is spent."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_unpriced_tokens_total{instance="a"}', values: 0x5 100x55}
    alert_rule_test:
      - {alertname: LemonOmpUnpricedCalls, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpUnpricedCalls
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "A model with no listed price is in use, so cost and budgets miss its calls."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_queue_depth{instance="a"}', values: 3x60}
      - {series: 'lemon_omp_workers{instance="a",status="running"}', values: 0x60}
    alert_rule_test:
      - {alertname: LemonOmpQueueStuck, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpQueueStuck
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Tasks wait while no worker runs; `lemon-omp show` on one says what holds it."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_queue_held{instance="a",cause="limit"}', values: 1x60}
      - {series: 'lemon_omp_queue_held{instance="a",cause="pause"}', values: 1x60}
      - {series: 'lemon_omp_queue_depth{instance="a"}', values: 3x60}
      - {series: 'lemon_omp_workers{instance="a",status="running"}', values: 0x60}
    alert_rule_test:
      - {alertname: LemonOmpQueueHeld, eval_time: 1m, exp_alerts: []}
      - {alertname: LemonOmpQueueStuck, eval_time: 30m, exp_alerts: []}
      - alertname: LemonOmpQueueHeld
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, cause: limit, severity: warning}
            exp_annotations: {summary: "A provider or omp is failing, so the queue holds; `lemon-omp status` says why."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_turns_total{outcome="error",instance="a"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: LemonOmpTurnsFailing, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpTurnsFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Most turns end in an error."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_ledger_failures_total{instance="a"}', values: 0x5 0+1x55}
    alert_rule_test:
      - {alertname: LemonOmpLedgerFailing, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpLedgerFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "The ledger cannot be written or read; is the disk full?"}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_ledger_broken{instance="a"}', values: 0x20 1x40}
      - {series: 'lemon_omp_ledger_rows_set_aside{instance="a"}', values: 0x20 3x40}
    alert_rule_test:
      - {alertname: LemonOmpLedgerBroken, eval_time: 1m, exp_alerts: []}
      - {alertname: LemonOmpRowsSetAside, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpLedgerBroken
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations: {summary: "The ledger is damaged or deleted, and no session can start; `lemon-omp status` has the cure."}
      - alertname: LemonOmpRowsSetAside
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Rows of the ledger could not be read; see `lemon-omp status`."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_actor_restarts_total{instance="a"}', values: 0x20 1x40}
    alert_rule_test:
      - {alertname: LemonOmpActorRestarted, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpActorRestarted
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "A part of the supervisor crashed; the journal has the cause."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_kept_worktree_bytes{instance="a"}', values: 30000000000x60}
    alert_rule_test:
      - {alertname: LemonOmpKeptWorktreesLarge, eval_time: 1m, exp_alerts: []}
      - alertname: LemonOmpKeptWorktreesLarge
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations: {summary: "Kept worktrees take over 20 GB; see `lemon-omp worktrees`."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_fleet_hosts{job="lemon-omp",instance="a",state="unreachable"}', values: 0x10 1x50}
      - {series: 'lemon_omp_fleet_connected{job="lemon-omp",instance="a"}', values: 1x60}
      - {series: 'lemon_omp_fleet_hosts{job="lemon-omp",instance="b",state="unreachable"}', values: 9x60}
      - {series: 'lemon_omp_fleet_connected{job="lemon-omp",instance="b"}', values: 0x60}
    alert_rule_test:
      - {alertname: LemonOmpCutOff, eval_time: 1m, exp_alerts: []}
      - {alertname: LemonOmpHostLost, eval_time: 9m, exp_alerts: []}
      - alertname: LemonOmpCutOff
        eval_time: 9m
        exp_alerts:
          - exp_labels: {instance: b, severity: warning, job: lemon-omp}
            exp_annotations: {summary: "This host cannot reach NATS, and works alone."}
      - alertname: LemonOmpHostLost
        eval_time: 30m
        exp_alerts:
          - exp_labels: {severity: critical, job: lemon-omp}
            exp_annotations: {summary: "A host of the fleet has gone silent; `lemon-omp hosts` shows which."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_tasks{instance="a",state="failed"}', values: 1x900}
      - {series: 'lemon_omp_tasks{instance="b",state="ready"}', values: 5x900}
    alert_rule_test:
      - {alertname: LemonOmpTasksStuck, eval_time: 11h, exp_alerts: []}
      - alertname: LemonOmpTasksStuck
        eval_time: 13h
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations: {summary: "Tasks have needed a person for 12 hours; see `lemon-omp review`."}

  - interval: 1m
    input_series:
      - {series: 'lemon_omp_checks_total{instance="a",result="failed"}', values: 0+1x60}
      - {series: 'lemon_omp_checks_total{instance="a",result="passed"}', values: 0x60}
      - {series: 'lemon_omp_checks_total{instance="b",result="failed"}', values: 0+1x60}
      - {series: 'lemon_omp_checks_total{instance="b",result="passed"}', values: 0+1x60}
    alert_rule_test:
      - {alertname: LemonOmpChecksFailing, eval_time: 2m, exp_alerts: []}
      - alertname: LemonOmpChecksFailing
        eval_time: 30m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations: {summary: "Every check fails, so the base or the check may be broken; see `lemon-omp review`."}
