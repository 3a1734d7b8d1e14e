# Prometheus alerting rules for the controller's metrics.
groups:
  - name: nodepools
    rules:
      - alert: NodePoolNeedsPerson
        expr: max by (pool) (nodepools_stuck) == 1
        for: 5m
        labels: { severity: warning }
        annotations:
          summary: "Pool {{ $labels.pool }} needs a person. Run: nodepools status {{ $labels.pool }}"
      - alert: NodePoolDrainBlocked
        expr: max by (pool) (nodepools_blocked_drains) > 0
        for: 30m
        labels: { severity: info }
        annotations:
          summary: "Pods have held up the drains of pool {{ $labels.pool }} for 30 minutes"
      - alert: NodePoolsControllerAbsent
        expr: absent(nodepools_leader == 1)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: No controller leads, so detached rollouts and autoscaling have stopped
