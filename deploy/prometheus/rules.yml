groups:
  - name: lemon-omp-recording
    rules:
      - record: model:lemon_omp_cost_dollars:increase1h
        expr: sum by (instance, provider, model) (increase(lemon_omp_cost_microdollars_total[1h])) / 1e6
      - record: instance:lemon_omp_failed_turns:ratio30m
        expr: >
          sum by (instance) (rate(lemon_omp_turns_total{outcome="error"}[30m]))
          / sum by (instance) (rate(lemon_omp_turns_total[30m]))

  - name: lemon-omp-alerts
    rules:
      - alert: LemonOmpDown
        expr: up{job="lemon-omp"} == 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "The daemon does not answer scrapes."}
      - alert: LemonOmpWorkerStalled
        expr: lemon_omp_workers_stalled > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A worker's model has gone silent; `lemon-omp list` shows which."}
      - alert: LemonOmpApprovalWaiting
        expr: lemon_omp_approvals_pending > 0
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "A tool call waits for a person; see `lemon-omp approvals`."}
      - alert: LemonOmpBudgetNearlySpent
        expr: lemon_omp_budget_used_ratio > 0.8
        labels: {severity: warning}
        annotations: {summary: "Over 80% of a daily cost limit is spent."}
      - alert: LemonOmpUnpricedCalls
        expr: sum by (instance) (increase(lemon_omp_unpriced_tokens_total[1h])) > 0
        labels: {severity: warning}
        annotations: {summary: "A model with no listed price is in use, so cost and budgets miss its calls."}
      - alert: LemonOmpQueueStuck
        expr: >
          lemon_omp_queue_depth > 0 and on (instance) sum by (instance) (lemon_omp_workers{status!="queued"}) == 0
          unless on (instance) lemon_omp_queue_held > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "Tasks wait while no worker runs; `lemon-omp show` on one says what holds it."}
      - alert: LemonOmpQueueHeld
        expr: lemon_omp_queue_held{cause!="pause"} > 0
        for: 15m
        labels: {severity: warning}
        annotations: {summary: "A provider or omp is failing, so the queue holds; `lemon-omp status` says why."}
      - alert: LemonOmpTurnsFailing
        expr: instance:lemon_omp_failed_turns:ratio30m > 0.5 and sum by (instance) (increase(lemon_omp_turns_total[30m])) >= 5
        for: 5m
        labels: {severity: warning}
        annotations: {summary: "Most turns end in an error."}
      - alert: LemonOmpTasksStuck
        expr: sum by (instance) (lemon_omp_tasks{state=~"asking|conflict|failed"}) > 0
        for: 12h
        labels: {severity: info}
        annotations: {summary: "Tasks have needed a person for 12 hours; see `lemon-omp review`."}
      - alert: LemonOmpChecksFailing
        expr: >
          sum by (instance) (increase(lemon_omp_checks_total{result="failed"}[1h])) >= 6
          and sum by (instance) (increase(lemon_omp_checks_total{result="passed"}[1h])) == 0
        labels: {severity: warning}
        annotations: {summary: "Every check fails, so the base or the check may be broken; see `lemon-omp review`."}
      - alert: LemonOmpLedgerFailing
        expr: increase(lemon_omp_ledger_failures_total[10m]) > 0
        labels: {severity: critical}
        annotations: {summary: "The ledger cannot be written or read; is the disk full?"}
      - alert: LemonOmpLedgerBroken
        expr: lemon_omp_ledger_broken == 1
        labels: {severity: critical}
        annotations: {summary: "The ledger is damaged or deleted, and no session can start; `lemon-omp status` has the cure."}
      - alert: LemonOmpRowsSetAside
        expr: lemon_omp_ledger_rows_set_aside > 0
        labels: {severity: warning}
        annotations: {summary: "Rows of the ledger could not be read; see `lemon-omp status`."}
      - alert: LemonOmpActorRestarted
        expr: sum by (instance) (increase(lemon_omp_actor_restarts_total[30m])) > 0
        labels: {severity: warning}
        annotations: {summary: "A part of the supervisor crashed; the journal has the cause."}
      - alert: LemonOmpKeptWorktreesLarge
        expr: lemon_omp_kept_worktree_bytes > 20e9
        for: 15m
        labels: {severity: info}
        annotations: {summary: "Kept worktrees take over 20 GB; see `lemon-omp worktrees`."}
      - alert: LemonOmpHostLost
        expr: max by (job) (lemon_omp_fleet_hosts{state="unreachable"} and on (instance) lemon_omp_fleet_connected == 1) > 0
        for: 2m
        labels: {severity: critical}
        annotations: {summary: "A host of the fleet has gone silent; `lemon-omp hosts` shows which."}
      - alert: LemonOmpCutOff
        expr: lemon_omp_fleet_connected == 0
        for: 2m
        labels: {severity: warning}
        annotations: {summary: "This host cannot reach NATS, and works alone."}
